"""Whether one tool call may run, or one answer be shown."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from stream_app.model.actions import Reason
from stream_app.model.checks import Factors
from stream_app.model.verdict import Cause

Tier = Literal["low", "medium", "high"]


class Ruled(StrEnum):
    PROCEED = "proceed"
    REVIEW = "review"
    BLOCK = "block"
    RELEASE = "release"
    FLAG_FOR_REVIEW = "flag_for_review"
    ESCALATE = "escalate"


OF_CALLS = (Ruled.PROCEED, Ruled.REVIEW, Ruled.BLOCK)  # the others are for answers


class Override(StrEnum):
    """The model and the policy's threshold disagreed about an answer."""

    HELD_BY_THRESHOLD = "held_by_threshold"
    HELD_BY_MODEL = "held_by_model"


@dataclass(frozen=True)
class Ruling:
    """Only `proceed` and `release` allow anything."""

    decision: Ruled
    reasons: tuple[Reason | Cause, ...] = ()
    call_id: str | None = None
    request_id: str | None = None
    message: str | None = None  # for the end user
    review_id: str | None = None
    retryable: bool = False
    flagged: bool = False
    threshold_applied: float | None = None
    tier: Tier | None = None
    tool_score: float | None = None
    factors: Factors | None = None
    notify_after: bool = False
    confidence: float | None = None
    override: Override | None = None
