"""Sending an event and waiting for a review: what is retried, and what counts as an answer."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from stream_app.client.errors import RefusedError, UndecidedError
from stream_app.client.results import Action, Review, read
from stream_app.client.steps import Connection, Flow, Pause, Reply, Request

_LONGEST_WAIT_S = 300  # the server's limit
_POLL_S = 30  # under the idle timeout of common proxies
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 4
_NOT_ITS_RULING = {"tool_call": "release", "answer": "proceed"}  # by the types that get a ruling


def new_id() -> str:
    return os.urandom(16).hex()


def decide(connection: Connection, event: Mapping[str, Any]) -> Flow[Action]:
    deadline = time.monotonic() + connection.timeout_s
    action = yield from _deliver(connection, event, deadline)
    if action.ruling and "repeated_event_id" in action.ruling.reasons:
        # The ruling on an earlier try was lost, so nothing ran on it. Only a new id gets another.
        action = yield from _deliver(connection, event, deadline)
    return action


def _deliver(connection: Connection, event: Mapping[str, Any], deadline: float) -> Flow[Action]:
    """Retries keep the `event_id`, so that nothing is judged twice."""
    event = {**event, "event_id": str(event.get("event_id") or new_id())}
    body, failures = json.dumps(event, default=_sdk_fields).encode(), 0
    while True:
        reply = yield Request("POST", "/v1/events", min(_left(deadline), _LONGEST_WAIT_S), body)
        action = read(Action, reply.body) if reply.status == 200 else None
        if action is not None and _answers(action, event):
            return action
        cause = _cause(connection, reply)
        if failures >= connection.retries or not _left(deadline):
            raise UndecidedError(f"No decision on the event {event['event_id']}: {cause}")
        yield _pause(failures, deadline)
        failures += 1


def await_review(connection: Connection, review_id: str, wait_s: float) -> Flow[Review]:
    """Returns it once decided, or as it is after `wait_s`. It outlasts a restart of the server."""
    path, deadline = f"/v1/reviews/{quote(review_id, safe='')}", time.monotonic() + wait_s
    failures = 0
    while True:
        reply = yield Request("GET", path, min(_left(deadline), _POLL_S))
        review = read(Review, reply.body) if reply.status == 200 else None
        if review and review.id == review_id:
            if review.status != "open" or not _left(deadline):
                return review
            failures = 0
        else:
            cause = _cause(connection, reply)
            if not _left(deadline):
                raise UndecidedError(f"No news of the review {review_id}: {cause}")
            failures += 1
        yield _pause(failures, deadline)


def _sdk_fields(value: Any) -> Any:
    """A message object of an SDK, as it is on the wire."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"JSON cannot carry a {type(value).__name__}")
    fields = value.model_dump(mode="json", by_alias=True, exclude_none=True)
    # An empty reply is readable only if it names its content.
    return {"content": None} | fields if hasattr(value, "role") and hasattr(value, "content") else fields


def _answers(action: Action, event: Mapping[str, Any]) -> bool:
    """A cache or a confused proxy could hand over someone else's `proceed`."""
    if (action.session_id, action.input_id) != (event["session_id"], event["event_id"]):
        return False
    wrong = _NOT_ITS_RULING.get(event["type"])
    return wrong is None or (action.ruling is not None and action.ruling.decision != wrong)


def _cause(connection: Connection, reply: Reply) -> str:
    """Why a reply is no answer. Raises if another try would get the same."""
    status = reply.status
    if 300 <= status < 400:
        raise RefusedError(f"HTTP {status}: redirects are not followed. Give the server's own address.")
    if 400 <= status < 500 and status not in (408, 429):
        detail = "no detail"
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            detail = str(json.loads(reply.body)["detail"])
        raise RefusedError(f"HTTP {status}: {connection.without_token(detail)[:500]!r}")
    if status == 0:
        return f"no reply ({connection.without_token(reply.body.decode())[:200]})"
    return {200: "the reply does not answer it", 202: "not decided in time"}.get(status, f"HTTP {status}")


def _left(deadline: float) -> float:
    return max(0, deadline - time.monotonic())


def _pause(failures: int, deadline: float) -> Pause:
    return Pause(min(_FIRST_PAUSE_S * 2 ** min(failures, 10), _LONGEST_PAUSE_S, _left(deadline)))
