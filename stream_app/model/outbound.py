"""The events that policy engines and operators read."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from hashlib import blake2b

import orjson
from pydantic import ConfigDict, with_config

from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.events import RejectionReason, SessionKey
from stream_app.model.reviews import Priority, Refusal, ReviewKind, ReviewStatus
from stream_app.model.rulings import Ruling
from stream_app.model.verdict import Cause, Trajectory

SCHEMA_VERSION = 1

# For the schemas: a field with a default is still in every record.
always_whole = with_config(ConfigDict(json_schema_serialization_defaults_required=True))


class Topic(StrEnum):
    TURNS = "turns"
    RISK_UPDATES = "risk-updates"
    ACTIONS = "actions"
    AUDIT = "audit"
    EVIDENCE = "evidence"
    DEAD_LETTERS = "dead-letters"


def event_id_stem(key: SessionKey, seq: int) -> str:
    """Shared by every event of one decision, and the same however often they are published."""
    return f"{blake2b(orjson.dumps((*key,)), digest_size=12).hexdigest()}-{seq}"


@dataclass(frozen=True)
class ContributingTurn:
    turn_index: int
    risk_contribution: float
    evidence: str


@always_whole
@dataclass(frozen=True)
class RiskUpdate:
    """The session's risk after a judged or frozen turn. It can quote the conversation."""

    schema_version: int
    event_id: str
    tenant: str | None
    session_id: str
    seq: int
    decided_at: datetime
    turn_index: int | None
    cumulative_risk_score: float | None
    risk_trajectory: Trajectory | None
    confidence: float | None
    escalation_triggered: bool
    escalation_reason: str | None
    top_contributing_turns: tuple[ContributingTurn, ...]
    detected_patterns: tuple[str, ...]
    recommended_action: Action
    action_confidence: float | None
    notes: str
    harm_category: str | None
    frozen: bool
    judge: str | None
    prompt_version: str | None
    shadow: bool = False


@dataclass(frozen=True)
class EscalationPath:
    """Who has to look, and by when. A flagged block has no review and no deadline."""

    queue: str
    priority: Priority
    deadline: datetime | None
    review_id: str | None


@dataclass(frozen=True)
class ReviewNotice:
    """A review as this decision left it."""

    id: str
    kind: ReviewKind
    status: ReviewStatus
    queue: str
    priority: Priority
    opened_at: datetime
    deadline: datetime
    overdue: bool
    call_id: str | None
    approvals: int
    approvals_needed: int
    modified: bool


@dataclass(frozen=True)
class Shadow:
    """What would have been enforced, had the policy not been in shadow."""

    action: Action
    routing: Routing
    reasons: tuple[Reason | Cause, ...]
    threshold_applied: float | None
    ruling: Ruling | None


@always_whole
@dataclass(frozen=True)
class ActionEvent:
    """The session's whole standing after one input. Keep the one with the highest `seq`."""

    schema_version: int
    event_id: str
    tenant: str | None
    session_id: str
    seq: int
    decided_at: datetime
    input_id: str
    turn_index: int | None
    action: Action
    routing: Routing
    reasons: tuple[Reason | Cause, ...]
    user_message: str | None
    policy_version: str
    judge: str | None
    ruling: Ruling | None
    threshold_applied: float | None
    escalation_path: EscalationPath | None
    reviews: tuple[ReviewNotice, ...]
    refusal: Refusal | None
    shadow: Shadow | None = None


@dataclass(frozen=True)
class DeadLetter:
    """A record that was refused, with the cause and the start of its bytes."""

    schema_version: int
    event_id: str
    tenant: str | None
    session_id: str | None
    seq: int | None
    input_id: str
    reason: RejectionReason
    detail: str
    size_bytes: int
    excerpt: str
