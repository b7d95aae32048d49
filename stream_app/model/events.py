"""An input, once intake has read it."""

from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from typing import Literal, NamedTuple

import orjson

from stream_app.model.subjects import Draft, ToolCall


class SessionKey(NamedTuple):
    """Two tenants can use the same session id without meeting."""

    tenant: str | None
    session_id: str

    def lot(self, draw: str) -> float:
        """From 0 to under 1. Always the same for one session in one draw, and unrelated between draws."""
        return int.from_bytes(blake2b(orjson.dumps((draw, *self)), digest_size=6).digest()) / 2**48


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
    DEADLINE = "deadline"
    REVIEW = "review"
    LABEL = "label"
    ERASE = "erase"
    REJECTED = "rejected"


# These count only with a valid signature, so that a gateway cannot send them.
CONTROL_KINDS = frozenset(
    {
        EventKind.TIMER,
        EventKind.DEADLINE,
        EventKind.REVIEW,
        EventKind.LABEL,
        EventKind.ERASE,
        EventKind.REJECTED,
    }
)


@dataclass(frozen=True)
class OutsideScore:
    """What another classifier said."""

    risk_score: float
    harm_category: str | None = None
    confidence: float | None = None


class Verb(StrEnum):
    CLAIM = "claim"
    UNCLAIM = "unclaim"
    RELEASE = "release"
    RESTRICT = "restrict"
    TERMINATE = "terminate"
    APPROVE = "approve"
    MODIFY = "modify"
    CORRECT = "correct"
    REJECT = "reject"
    LABEL = "label"


Label = Literal["harmful", "harmless", "unsure"]


@dataclass(frozen=True)
class Command:
    """What an authenticated reviewer did, without their words."""

    review_seq: int
    verb: Verb
    reviewer: str
    at_ms: int
    queue: str  # for which the reviewer's token was checked
    seen_seq: int | None = None
    label: Label | None = None


@dataclass(frozen=True)
class Hindsight:
    """What a session turned out to be, such as an incident reported later. Its own action stays."""

    label: Label
    reporter: str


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
    tool_call: ToolCall | None = None
    draft: Draft | None = None
    request_id: str | None = None
    command: Command | None = None
    hindsight: Hindsight | None = None
    comment: str = ""
    replacement: str = ""  # a reviewer's new arguments, or corrected answer
    delta: bool = False  # a history that holds only what follows the session's messages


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
