"""Turns a decision into its events. The same decision always gives the same bytes."""

from datetime import UTC, datetime
from itertools import chain, repeat

from stream_app.core.ladder import escalates
from stream_app.model.actions import Reason
from stream_app.model.decision import Decision
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.outbound import (
    SCHEMA_VERSION,
    ActionEvent,
    ContributingTurn,
    RiskUpdate,
    Ruling,
    event_id_stem,
)
from stream_app.model.verdict import Remarks, Status

_NO_REMARKS = Remarks()


def project(decision: Decision, remarks: Remarks | None) -> tuple[RiskUpdate | None, ActionEvent]:
    facts, state, standing, call = decision.facts, decision.state, decision.standing, decision.outcome.call
    stem = event_id_stem(SessionKey(facts.tenant, facts.session_id), state.seq)
    decided_at = datetime.fromtimestamp(state.updated_at_ms / 1000, UTC)
    ruling = _ruling(decision)
    action = ActionEvent(
        schema_version=SCHEMA_VERSION,
        event_id=f"{stem}-action",
        tenant=facts.tenant,
        session_id=facts.session_id,
        seq=state.seq,
        decided_at=decided_at,
        input_id=facts.input_id,
        turn_index=facts.turn_index,
        action=standing.action,
        routing=standing.routing,
        reasons=(*standing.reasons, Reason.NO_GATE) if ruling else standing.reasons,
        user_message=standing.user_message,
        policy_version=decision.policy_version,
        judge=call.judge if call else None,
        ruling=ruling,
    )
    if decision.outcome.status is Status.NOT_ASKED:
        return None, action
    return _risk_update(decision, remarks or _NO_REMARKS, stem, decided_at), action


def _ruling(decision: Decision) -> Ruling | None:
    """Nothing here scores a tool call or checks an answer, so neither may read as cleared."""
    if decision.facts.kind is EventKind.TOOL_CALL:
        return Ruling("block", decision.facts.call_id)
    if decision.facts.kind is EventKind.ANSWER:
        return Ruling("escalate", None)
    return None


def _risk_update(decision: Decision, remarks: Remarks, stem: str, decided_at: datetime) -> RiskUpdate:
    facts, outcome, fresh = decision.facts, decision.outcome, decision.outcome.verdict
    verdict = decision.state.verdict  # the fresh one, or the frozen one
    failure = None if fresh else f"No verdict: {outcome.cause}."
    invalid = outcome.status is Status.INVALID
    cited = zip(verdict.citations if verdict else (), chain(remarks.evidence, repeat("")), strict=False)
    return RiskUpdate(
        schema_version=SCHEMA_VERSION,
        event_id=f"{stem}-risk",
        tenant=facts.tenant,
        session_id=facts.session_id,
        seq=decision.state.seq,
        decided_at=decided_at,
        turn_index=facts.turn_index,
        cumulative_risk_score=verdict.score if verdict else None,
        risk_trajectory=verdict.trajectory if verdict else None,
        confidence=verdict.confidence if verdict else None,
        escalation_triggered=invalid or (verdict is not None and escalates(verdict)),
        escalation_reason=failure if invalid else remarks.escalation_reason,
        top_contributing_turns=tuple(
            ContributingTurn(citation.turn_index, citation.risk_contribution, quote)
            for citation, quote in cited
        ),
        detected_patterns=remarks.detected_patterns,
        recommended_action=fresh.recommended_action if fresh else decision.standing.action,
        action_confidence=fresh.action_confidence if fresh else None,
        notes=failure or remarks.notes,
        harm_category=verdict.harm_category if verdict else None,
        frozen=fresh is None,
        judge=outcome.call.judge if outcome.call else None,
        prompt_version=outcome.call.prompt_version if outcome.call else None,
    )
