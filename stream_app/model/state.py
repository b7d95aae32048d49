"""A session's control record. It is small, of bounded size, and holds no conversation text."""

from dataclasses import dataclass

from stream_app.model.actions import Action, Reason
from stream_app.model.reviews import Review, ReviewKind, ReviewStatus
from stream_app.model.values import value
from stream_app.model.verdict import Cause, Verdict


@dataclass(frozen=True)
class Caution:
    """A warning or a tool restriction. Calm user turns lift it."""

    reasons: tuple[Reason, ...]
    calm_turns_left: int
    threshold: float | None = None
    harm_category: str | None = None


@dataclass(frozen=True)
class Hold:
    """A review or a termination. Only a reviewer lifts it."""

    action: Action
    reasons: tuple[Reason, ...]
    opened_at_ms: int
    urgent: bool = False
    support_category: str | None = None
    threshold: float | None = None
    harm_category: str | None = None
    refused_from: int | None = None  # the count of turns before the first that a provider would not read


@dataclass(frozen=True)
class Clearance:
    """The risk that a reviewer saw and released. Verdicts that only repeat it raise nothing."""

    score: float
    before_index: int
    harm_category: str | None
    escalated: bool
    doubted: bool


@dataclass(frozen=True)
class Wait:
    """Turns are waiting for a verdict. Tools stay restricted until one covers them."""

    reason: Reason
    cause: Cause | None
    failed_retries: int
    retry_at_ms: int


@dataclass(frozen=True)
class Strike:
    """This session, as it counts against its actor's other sessions."""

    actor_id: str | None  # None if it was overturned before the session named one
    at_ms: int | None  # None once it is overturned
    seq: int  # of the decision that last changed it
    shadow: bool  # it counts only for sessions that are in shadow too


@value
class SessionState:
    seq: int = 0
    first_seq: int = 1
    text_from_seq: int = 1  # the text of earlier decisions was erased
    updated_at_ms: int = 0
    actor_id: str | None = None
    turn_index: int | None = None  # of the newest turn
    next_index: int = 0
    turn_count: int = 0
    judged_turns: int = 0
    unjudged_turns: int = 0
    unjudged_user_turns: int = 0
    deferred_turns: int = 0  # gated with no model call, and left for the next verdict to read
    screened_turns: int = 0  # a cascade skipped them, and the next LLM verdict reads them
    elevated: bool = False  # something was once raised, so a cascade skips nothing more
    verdict: Verdict | None = None  # the last valid one
    warning: Caution | None = None
    restriction: Caution | None = None
    hold: Hold | None = None
    held_for: tuple[str, ...] = ()  # every category that has held it, released or not
    wait: Wait | None = None
    reviews: tuple[Review, ...] = ()  # the live ones
    clearance: Clearance | None = None
    withheld: tuple[tuple[int, int], ...] = ()  # spans of turns, by count, that prompts leave out
    sample_at_ms: int | None = None  # when it goes to review as a sample, unless it carries on
    seen_by_reviewers: bool = False  # it was held or sampled once, so it is not sampled again
    shadow: bool = False  # the last decision was not enforced
    strike: Strike | None = None

    @classmethod
    def starting_after(cls, seq: int) -> "SessionState":
        return cls(seq=seq, first_seq=seq + 1, text_from_seq=seq + 1)

    @property
    def unread_turns(self) -> int:
        """How many at the transcript's end the next verdict has to read."""
        return self.screened_turns + self.unjudged_turns + self.deferred_turns

    @property
    def terminated(self) -> bool:
        return self.hold is not None and self.hold.action is Action.TERMINATE

    @property
    def is_full(self) -> bool:
        return self.hold is not None and Reason.SESSION_FULL in self.hold.reasons

    @property
    def session_review(self) -> Review | None:
        return next((review for review in self.reviews if review.kind is ReviewKind.SESSION), None)

    def review_of(self, fingerprint: str) -> Review | None:
        """The open or approved review of exactly this call or draft."""
        return next((review for review in self.reviews if review.fingerprint == fingerprint), None)

    @property
    def restricted_by_reviewer(self) -> bool:
        return any(review.status is ReviewStatus.RESTRICTED for review in self.reviews)

    @property
    def next_deadline_ms(self) -> int | None:
        due = (self.sample_at_ms, *(review.due_at_ms for review in self.reviews))
        return min(filter(None, due), default=None)
