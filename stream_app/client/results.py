"""What Turnwatch answers. Values are plain strings, so that a newer server's are read, and allow nothing."""

import json
from datetime import datetime
from typing import Any, NoReturn, TypeVar

import msgspec

_CHAT_ACTIONS = ("continue", "warn", "restrict_tools")
_CHAT_ROUTINGS = ("allow", "warn", "redirect")


class Ruling(msgspec.Struct, frozen=True, kw_only=True):
    """Whether one tool call may run, or one answer be shown."""

    decision: str
    reasons: tuple[str, ...] = ()
    message: str | None = None
    call_id: str | None = None
    request_id: str | None = None
    review_id: str | None = None
    retryable: bool = False
    flagged: bool = False
    notify_after: bool = False
    tier: str | None = None
    tool_score: float | None = None
    confidence: float | None = None

    @property
    def allowed(self) -> bool:
        return self.decision in ("proceed", "release")


class Review(msgspec.Struct, frozen=True, kw_only=True):
    """`arguments` and `answer` are set once they are granted, and never in an action's notice."""

    id: str
    kind: str
    status: str
    queue: str | None = None
    priority: str | None = None
    deadline: datetime | None = None
    overdue: bool = False
    call_id: str | None = None
    approvals: int = 0
    approvals_needed: int = 0
    modified: bool = False
    arguments: Any = None
    answer: str | None = None


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """A session's whole standing after one input. `raw` has every field that was sent."""

    event_id: str
    tenant: str | None
    session_id: str
    seq: int
    decided_at: datetime
    input_id: str
    action: str
    routing: str
    turn_index: int | None = None
    reasons: tuple[str, ...] = ()
    user_message: str | None = None
    policy_version: str | None = None
    ruling: Ruling | None = None
    reviews: tuple[Review, ...] = ()
    raw: dict[str, Any] = {}

    @property
    def held(self) -> bool:
        """The chat must stop: the session is in review, terminated, or in a state that is not known here."""
        return self.action not in _CHAT_ACTIONS or self.routing not in _CHAT_ROUTINGS

    @property
    def allowed(self) -> bool:
        """The input is cleared: the chat may go on, the call may run, or the answer may be shown."""
        return not self.held and (self.ruling is None or self.ruling.allowed)

    def __bool__(self) -> NoReturn:
        """True would let `if session.turn(…):` pass a hold, and false would let `if standing:` skip one."""
        raise TypeError("An action is neither true nor false. Test `.allowed`, or `is not None`.")


R = TypeVar("R", Action, Review)


def read(kind: type[R], data: bytes) -> R | None:
    """None for anything that is not wholly one of that kind."""
    try:
        fields = json.loads(data)
        return msgspec.convert(fields | {"raw": fields}, kind)
    except (ValueError, TypeError, RecursionError):
        return None
