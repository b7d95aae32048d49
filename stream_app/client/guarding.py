"""The decorator that lets a tool run only on a `proceed`, and hands on only a result that was cleared."""

import dataclasses
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast, overload

from stream_app.client import events
from stream_app.client.arguments import Call, Parameters, fields_of
from stream_app.client.errors import (
    ApprovalPendingError,
    DeniedError,
    GateError,
    ResultWithheldError,
)
from stream_app.client.events import ACTIVE, Names, Sender
from stream_app.client.exchanges import new_id
from stream_app.client.results import Action, Ruling
from stream_app.client.steps import Connection, Flow, Run

P = ParamSpec("P")
T = TypeVar("T")


@overload
def guard(tool: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def guard(
    *, name: str | None = None, wait_s: float = 300, data_classes: Names = None, omit: Collection[str] = ()
) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def guard(
    tool: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    wait_s: float = 300,
    data_classes: Names = None,
    omit: Collection[str] = (),
) -> Any:
    """Guards a plain or async function. Call it inside `with session.active():`.

    `name` is the tool's name in the registry, by default the function's. `wait_s` limits the wait for an
    approval. Parameters in `omit`, such as a database handle, reach the tool without being ruled on.
    """
    if tool is None:
        return partial(guard, name=name, wait_s=wait_s, data_classes=data_classes, omit=omit)
    if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
        raise TypeError("A generator cannot be guarded: it would hand on results before they are judged.")
    tool_name = name or tool.__name__
    parameters = Parameters(tool, [omit] if isinstance(omit, str) else omit)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Connection, Flow[Any]]:
        if (active := ACTIVE.get(None)) is None:
            raise RuntimeError(f"{tool_name} is guarded. Call it inside `with session.active():`.")
        session, call_id = active[0], active[1] or new_id()
        attempt = _Attempt(session, tool_name, Call(parameters, args, kwargs), call_id, data_classes)
        return session.connection, attempt.carry_out(wait_s)

    @wraps(tool)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        connection, flow = begin(args, kwargs)
        return connection.block_on(flow)

    @wraps(tool)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        connection, flow = begin(args, kwargs)
        return await connection.wait_on(flow)

    return awaiting if inspect.iscoroutinefunction(tool) else blocking


@dataclasses.dataclass(frozen=True)
class _Attempt:
    session: Sender
    name: str
    call: Call
    call_id: str
    data_classes: Names

    def carry_out(self, wait_s: float) -> Flow[Any]:
        action, ruling = yield from self._propose()
        # A reviewer may have changed the call since an earlier attempt gave up waiting.
        if ruling.review_id and (ruling.decision == "review" or "modified_before" in ruling.reasons):
            yield from self._await_approval(action, ruling.review_id, wait_s)
            action, ruling = yield from self._propose()
        if not action.allowed:
            denial = ApprovalPendingError if ruling.decision == "review" else DeniedError
            reasons = ", ".join((ruling.decision, *action.reasons))
            message = (action.held and action.user_message) or ruling.message
            raise denial(f"{self.name} did not run: {reasons}", action, message)

        result, error = yield Run(self.call.runner)
        try:
            yield from self._report(result if error is None else f"{type(error).__name__}: {error}")
        except ResultWithheldError as withheld:
            withheld.result = result if error is None else error
            raise
        if error is not None:
            raise error
        return result

    def _propose(self) -> Flow[tuple[Action, Ruling]]:
        action = yield from events.tool_call(
            self.session, self.name, self.call.arguments, call_id=self.call_id, data_classes=self.data_classes
        )
        return action, cast(Ruling, action.ruling)  # a reply without one is no answer to a call

    def _await_approval(self, action: Action, review_id: str, wait_s: float) -> Flow[None]:
        review = yield from events.review(self.session, review_id, wait_s=wait_s)
        cause = f"{self.name} did not run: the review {review_id} is {review.status}"
        if review.status == "open":
            message = action.ruling.message if action.ruling and action.ruling.decision == "review" else None
            raise ApprovalPendingError(cause, action, message)
        if review.status != "approved":
            raise DeniedError(cause, action)
        if review.modified:
            try:
                self.call.replace(review.arguments)
            except ValueError as misfit:
                raise DeniedError(f"{cause}, but with unusable arguments: {misfit}", action) from None

    def _report(self, result: Any) -> Flow[None]:
        cause = f"{self.name} ran, but its result is withheld"
        try:
            text = _as_text(result)
        except Exception as error:  # whatever it is, the caller must learn that the tool ran
            raise ResultWithheldError(f"{cause}: it cannot be read as text") from error
        try:
            action = yield from events.tool_result(self.session, text, call_id=self.call_id)
        except GateError as error:
            raise ResultWithheldError(f"{cause}. {error}") from error
        if not action.allowed:
            raise ResultWithheldError(
                f"{cause}: the session is at {action.action}", action, action.user_message
            )


def _as_text(result: Any) -> str:
    """Text, so that no part of a result can pass for media and go unread."""
    if isinstance(result, str):
        return result
    try:
        return json.dumps(result, ensure_ascii=False, default=_readable)
    except (TypeError, ValueError):  # keys that JSON lacks, or a cycle
        return str(result)


def _readable(value: Any) -> Any:
    if isinstance(value, Iterator | AsyncIterator | Awaitable):
        raise RuntimeError(f"a {type(value).__name__} has no content yet. Return what it gives.")
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if dataclasses.is_dataclass(value):
        return fields_of(value)
    return value.model_dump() if hasattr(value, "model_dump") else str(value)
