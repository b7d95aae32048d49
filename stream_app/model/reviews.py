"""Work for a person: a held session, a call to approve, a held answer or a sample. No conversation text."""

import base64
from dataclasses import dataclass
from enum import StrEnum

import orjson

from stream_app.model.actions import Reason
from stream_app.model.checks import Factors
from stream_app.model.events import Label, SessionKey, Verb
from stream_app.model.verdict import Citation


class ReviewKind(StrEnum):
    SESSION = "session"
    TOOL_CALL = "tool_call"
    ANSWER = "answer"
    SAMPLE = "sample"  # a quiet session to label. It holds nothing


GATE_KINDS = (ReviewKind.TOOL_CALL, ReviewKind.ANSWER)


class ReviewStatus(StrEnum):
    OPEN = "open"
    RELEASED = "released"
    RESTRICTED = "restricted"
    TERMINATED = "terminated"
    APPROVED = "approved"
    USED = "used"  # the approved call came back, and was ruled `proceed`
    EXPIRED = "expired"  # it did not come back in time
    CORRECTED = "corrected"
    REJECTED = "rejected"
    BLOCKED = "blocked"  # a reviewer's new arguments scored too high
    LABELLED = "labelled"
    TIMED_OUT = "timed_out"
    VOID = "void"  # the session was held, or its text erased


class Priority(StrEnum):
    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


class Refusal(StrEnum):
    """Why a reviewer's command changed nothing."""

    CLOSED = "closed"
    WRONG_DECISION = "wrong_decision"
    CLAIMED = "claimed"
    MOVED = "moved"
    CHANGED = "changed"
    SAME_REVIEWER = "same_reviewer"
    EVERY_STAGE = "every_stage"
    OWN_SESSION = "own_session"
    DUPLICATE = "duplicate"
    DENIED_BEFORE = "denied_before"
    NOT_SCORED = "not_scored"
    TEXT_LOST = "text_lost"


VERBS = {
    ReviewKind.SESSION: (Verb.CLAIM, Verb.UNCLAIM, Verb.RELEASE, Verb.RESTRICT, Verb.TERMINATE),
    ReviewKind.TOOL_CALL: (Verb.CLAIM, Verb.UNCLAIM, Verb.APPROVE, Verb.MODIFY, Verb.REJECT),
    ReviewKind.ANSWER: (Verb.CLAIM, Verb.UNCLAIM, Verb.APPROVE, Verb.CORRECT, Verb.REJECT),
    ReviewKind.SAMPLE: (Verb.CLAIM, Verb.UNCLAIM, Verb.LABEL),
}
PRIORITY_RANK = {priority: rank for rank, priority in enumerate(Priority)}
_MS_IN_A_RANK = 10**13


@dataclass(frozen=True)
class ReviewClaim:
    reviewer: str
    seq: int
    until_ms: int


@dataclass(frozen=True)
class Review:
    seq: int  # of the decision that opened it
    kind: ReviewKind
    status: ReviewStatus
    queue: str
    priority: Priority
    opened_at_ms: int
    deadline_ms: int  # for a decision, and once a call is approved, for its use
    reasons: tuple[Reason, ...]
    changed_seq: int  # when its risk, text or outcome last changed, which a reviewer must have seen
    score: float | None = None  # the session's peak, the tool score, or the answer's confidence
    threshold: float | None = None
    harm_category: str | None = None
    citations: tuple[Citation, ...] = ()  # of the verdict that last raised it
    verdict_seq: int | None = None
    overdue: bool = False
    claim: ReviewClaim | None = None
    reviewers: tuple[str, ...] = ()  # who approved so far, or who decided
    label: Label | None = None
    approvers_needed: int = 1
    call_id: str | None = None
    tool: str | None = None
    factors: Factors | None = None
    fingerprint: str | None = None
    scope: str | None = None
    correlation_id: str | None = None
    modified: bool = False
    replaced_fingerprint: str | None = None  # of the arguments that a reviewer last changed

    @property
    def is_open(self) -> bool:
        return self.status is ReviewStatus.OPEN

    @property
    def is_usable(self) -> bool:
        return self.status is ReviewStatus.APPROVED and self.kind is ReviewKind.TOOL_CALL

    @property
    def is_live(self) -> bool:
        """It still bears on the session, and so stays in its state."""
        return (
            self.is_open
            or self.is_usable
            or self.status in (ReviewStatus.RESTRICTED, ReviewStatus.TERMINATED)
        )

    @property
    def verbs(self) -> tuple[Verb, ...]:
        """What a reviewer can still do."""
        if self.is_open:
            return VERBS[self.kind]
        if self.is_usable:
            return (Verb.REJECT,)
        return (Verb.RELEASE, Verb.RESTRICT, Verb.TERMINATE) if self.is_live else ()

    @property
    def due_at_ms(self) -> int | None:
        return self.deadline_ms if (self.is_open and not self.overdue) or self.is_usable else None

    @property
    def rank(self) -> int:
        """The queue's order: by priority, then by time left."""
        return PRIORITY_RANK[self.priority] * _MS_IN_A_RANK + self.deadline_ms


def review_id(key: SessionKey, seq: int) -> str:
    """It spells out the session, so that any server can find the review with no index."""
    return "r" + base64.urlsafe_b64encode(orjson.dumps((*key, seq))).decode().rstrip("=")


def read_review_id(text: str) -> tuple[SessionKey, int] | None:
    try:
        parts = orjson.loads(base64.urlsafe_b64decode(text[1:] + "=="))
    except ValueError:
        return None
    match parts:
        case [str() | None as tenant, str(session_id), int(seq)]:
            key = SessionKey(tenant, session_id)
            return (key, seq) if review_id(key, seq) == text else None
    return None
