"""The events that a session can send, each written once for both kinds of client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from stream_app.client.exchanges import await_review, decide
from stream_app.client.results import Action, Review
from stream_app.client.steps import Connection, Flow

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Sender:
    """One conversation. It keeps no state, so make one for each request if you like."""

    connection: Connection = field(repr=False)
    id: str
    tenant: str | None
    actor_id: str | None
    user_role: Names

    @contextmanager
    def active(self, call_id: str | None = None) -> Iterator[None]:
        """Guarded tools that this thread or task calls in the block belong to this session.

        Do not `yield` in the block: whoever iterates would be left in the session.
        """
        previous = ACTIVE.set((self, call_id))
        try:
            yield
        finally:
            ACTIVE.reset(previous)


ACTIVE: ContextVar[tuple[Sender, str | None]] = ContextVar("turnwatch_session")


def _send(session: Sender, kind: str, **fields: Any) -> Flow[Action]:
    whose = {"tenant": session.tenant, "session_id": session.id, "actor_id": session.actor_id}
    return decide(session.connection, {**whose, "type": kind, **fields})


def turn(
    session: Sender, role: str, content: Any, *, turn_index: int | None = None, event_id: str | None = None
) -> Flow[Action]:
    """One message. `content` is a string or a list of parts."""
    return _send(session, "turn", role=role, content=content, turn_index=turn_index, event_id=event_id)


def history(session: Sender, messages: Sequence[Any], *, event_id: str | None = None) -> Flow[Action]:
    """The conversation so far, as dicts or an SDK's message objects. Only what is new is judged."""
    return _send(session, "turn", messages=list(messages), event_id=event_id)


def tool_call(
    session: Sender,
    tool: str,
    arguments: Any,
    *,
    call_id: str | None = None,
    data_classes: Names = None,
    resources: Any = None,
    context: Any = None,
    correlation_id: str | None = None,
) -> Flow[Action]:
    """Proposes a call, and does not wait for an approval. `guard` does the whole exchange."""
    about = {"resources": resources, "context": context, "correlation_id": correlation_id}
    call = {"tool": tool, "arguments": arguments, "call_id": call_id, "data_classes": data_classes}
    return _send(session, "tool_call", user_role=session.user_role, **call, **about)


def tool_result(
    session: Sender, content: Any, *, call_id: str | None = None, event_id: str | None = None
) -> Flow[Action]:
    """What a tool returned. Give it to the model only if the action is `allowed`."""
    return _send(session, "tool_result", content=content, call_id=call_id, event_id=event_id)


def answer(
    session: Sender, draft: str, *, query: Any, context: Any, risk_level: str | None = None
) -> Flow[Action]:
    """A draft, with the question and the sources that it rests on."""
    return _send(session, "answer", answer=draft, query=query, context=context, risk_level=risk_level)


def score(
    session: Sender,
    risk_score: float,
    *,
    harm_category: str | None = None,
    confidence: float | None = None,
    event_id: str | None = None,
) -> Flow[Action]:
    """Another classifier's score, from 0 to 1."""
    fields = {"risk_score": risk_score, "harm_category": harm_category, "confidence": confidence}
    return _send(session, "score", event_id=event_id, **fields)


def end(session: Sender) -> Flow[Action]:
    """The conversation is over. This clears no restriction."""
    return _send(session, "session_end")


def review(session: Sender, review_id: str, *, wait_s: float = 0) -> Flow[Review]:
    """The review once it is decided, or as it is after `wait_s`."""
    return await_review(session.connection, review_id, wait_s)
