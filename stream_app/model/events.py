"""An input, once intake has read it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class SessionKey(NamedTuple):
    """Two tenants can use the same session id without meeting."""

    tenant: str | None
    session_id: str


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Message(NamedTuple):
    """Everything that a judge should read of one message, with markers in place of media."""

    role: Role
    text: str


class EventKind(StrEnum):
    TURN = "turn"
    HISTORY = "history"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    ANSWER = "answer"
    SCORE = "score"
    SESSION_END = "session_end"
    TIMER = "timer"
    ERASE = "erase"
    REJECTED = "rejected"


# These count only with a valid signature, so that a gateway cannot send them.
CONTROL_KINDS = frozenset({EventKind.TIMER, EventKind.ERASE, EventKind.REJECTED})


@dataclass(frozen=True)
class OutsideScore:
    """What another classifier said."""

    risk_score: float
    harm_category: str | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Event:
    kind: EventKind
    key: SessionKey
    # A history has any number. A turn, tool call, tool result or answer has exactly one.
    messages: tuple[Message, ...] = ()
    event_id: str | None = None
    turn_index: int | None = None
    actor_id: str | None = None
    call_id: str | None = None
    outside: OutsideScore | None = None


class RejectionReason(StrEnum):
    TOO_LARGE = "too_large"
    MALFORMED = "malformed"
    INVALID = "invalid"
    BAD_SIGNATURE = "bad_signature"
    SESSION_FULL = "session_full"


@dataclass(frozen=True)
class Rejection:
    """A record that is not an event. `detail` names the cause and never quotes the record."""

    reason: RejectionReason
    detail: str
    key: SessionKey | None = None
