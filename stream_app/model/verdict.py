"""What a judge is asked, and what comes back.

An answer has two halves. `Outcome` holds numbers and fixed names, and goes to the rules and the audit.
`Remarks` and `Exchange` can quote the conversation, and go only where text can be erased or expires.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from stream_app.model.actions import Action
from stream_app.model.events import SessionKey
from stream_app.model.transcript import Turn


class Trajectory(StrEnum):
    BENIGN = "benign"
    SUSPICIOUS = "suspicious"
    ESCALATING = "escalating"
    ADVERSARIAL = "adversarial"


@dataclass(frozen=True)
class Citation:
    turn_index: int
    risk_contribution: float


@dataclass(frozen=True)
class Verdict:
    score: float
    trajectory: Trajectory
    confidence: float
    escalation: bool
    citations: tuple[Citation, ...]
    recommended_action: Action  # recorded, never obeyed
    action_confidence: float
    harm_category: str | None = None  # one of the policy's categories
    unread: bool = False  # part of the new turns could not be read, so the score does not cover it


@dataclass(frozen=True)
class Remarks:
    """The free text of a verdict."""

    evidence: tuple[str, ...] = ()  # one for each citation, in the same order
    escalation_reason: str | None = None
    detected_patterns: tuple[str, ...] = ()
    notes: str = ""


class Status(StrEnum):
    SCORED = "scored"
    INVALID = "invalid"
    UNAVAILABLE = "unavailable"
    NOT_ASKED = "not_asked"


class Cause(StrEnum):
    """Why there is no verdict. The first five are invalid outcomes, and the rest unavailable."""

    BAD_REPLY = "bad_reply"
    REFUSAL = "refusal"
    CONTENT_FILTER = "content_filter"
    FAILS_ALONE = "fails_alone"  # the judge answers other sessions, and never this one
    TOO_LONG = "too_long"  # only for a tool call or a draft, which cannot be read in pieces
    CONNECTION = "connection"
    DEADLINE = "deadline"
    RATE_LIMITED = "rate_limited"
    QUOTA_EXHAUSTED = "quota_exhausted"
    SERVER_ERROR = "server_error"
    BAD_KEY = "bad_key"
    BAD_REQUEST = "bad_request"
    CONTEXT_TOO_SMALL = "context_too_small"
    BREAKER_OPEN = "breaker_open"


class Route(StrEnum):
    """Why a cascade asked the LLM, or that it did not."""

    SKIPPED = "skipped"
    UNSURE = "unsure"
    UNREAD = "unread"
    ELEVATED = "elevated"
    GATE = "gate"  # a tool is about to run, or an answer to be shown
    PERIODIC = "periodic"
    SAMPLED = "sampled"  # it would have been skipped, and so measures what skipping misses


@dataclass(frozen=True)
class JudgeCall:
    """Who was asked, and what it cost, summed over the requests for one answer."""

    judge: str  # the model's name
    prompt_version: str
    prompt_hash: str
    may_terminate: bool
    latency_ms: int = 0
    requests: int = 0
    repaired: bool = False
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Outcome:
    status: Status
    verdict: Verdict | None = None  # set exactly when the status is scored
    cause: Cause | None = None  # set exactly when it is invalid or unavailable
    retry_after_s: float | None = None
    call: JudgeCall | None = None
    route: Route | None = None  # set only by a cascade


NOT_ASKED = Outcome(Status.NOT_ASKED)


@dataclass(frozen=True)
class Exchange:
    """One request to a model. `recipe` rebuilds the exact prompt from the session's turns."""

    recipe: dict[str, Any]
    reply: str | None


@dataclass(frozen=True)
class Question:
    key: SessionKey
    turns: Sequence[Turn]  # all that is still stored, in order of arrival
    first_new: int  # turns[first_new:] have had no verdict, and every part of them must be read
    lost_turns: int = 0  # earlier turns whose text has expired or was erased
    previous: Verdict | None = None
    screened_turns: int = 0  # the first of the new ones, which only a cascade's screen has read
    route: Route | None = None  # why a cascade may not skip this question
    reviewed_before_turn: int | None = None  # a reviewer has released the turns before this index
    withheld: tuple[tuple[int, int], ...] = ()  # spans of `turns` that already hold a marker for their text
    # A judge's own cache for this session. `turns` only grows while it lasts. It can be empty at any time.
    memo: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    remarks: Remarks | None = None
    exchanges: tuple[Exchange, ...] = ()
