"""A recorded decision, with only what analysis reads. It decodes several times faster than the whole."""

from typing import Any

import msgspec

from stream_app.audit.codec import parse_audit
from stream_app.model.actions import Action, Routing
from stream_app.model.checks import Check
from stream_app.model.decision import Facts
from stream_app.model.events import SessionKey
from stream_app.model.records import DecisionRecord
from stream_app.model.reviews import Review
from stream_app.model.rulings import Ruled
from stream_app.model.state import SessionState
from stream_app.model.verdict import Outcome


class _State(msgspec.Struct, gc=False):
    seq: int
    updated_at_ms: int
    turn_count: int
    judged_turns: int
    shadow: bool


class _Standing(msgspec.Struct, gc=False):
    action: Action
    routing: Routing
    reasons: tuple[str, ...]


class _Ruling(msgspec.Struct, gc=False):
    decision: Ruled
    reasons: tuple[str, ...]
    retryable: bool
    tool_score: float | None
    confidence: float | None


class _Decision(msgspec.Struct, gc=False):
    facts: Facts
    outcome: Outcome
    state: _State
    standing: _Standing
    policy_version: str
    check: Check | None
    ruling: _Ruling | None
    reviews: tuple[Review, ...]
    refusal: str | None


class _Link(msgspec.Struct, gc=False):
    seq: int


class AuditLine(msgspec.Struct, gc=False):
    """A decision's record, or a checkpoint."""

    previous: _Link | None
    decision: _Decision | None = None
    policy: dict[str, Any] | None = None


decode_line = msgspec.json.Decoder(AuditLine).decode


class Recorded(msgspec.Struct, gc=False):
    key: SessionKey
    decision: _Decision
    data: bytes
    begins: bool  # its session starts here, or starts again after it expired
    continues: bool  # the session's previous decision was read too
    counts: bool  # it is in the time range. Others only bring a session's state up to date

    def whole_state(self) -> SessionState:
        record = parse_audit(self.data)
        assert isinstance(record, DecisionRecord)
        return record.decision.state
