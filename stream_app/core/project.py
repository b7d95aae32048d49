"""Turns a decision into its events. The same decision always gives the same bytes."""

from datetime import datetime
from itertools import chain, repeat

from stream_app.core.ladder import escalates
from stream_app.core.shadow import shown
from stream_app.model.clock import as_datetime
from stream_app.model.decision import Decision
from stream_app.model.events import SessionKey
from stream_app.model.outbound import (
    SCHEMA_VERSION,
    ActionEvent,
    ContributingTurn,
    EscalationPath,
    ReviewNotice,
    RiskUpdate,
    event_id_stem,
)
from stream_app.model.reviews import Priority, Review, ReviewStatus, review_id
from stream_app.model.verdict import Citation, Remarks, Status

_NO_REMARKS = Remarks()


def project(decision: Decision, remarks: Remarks | None) -> tuple[RiskUpdate | None, ActionEvent]:
    facts, state = decision.facts, decision.state
    standing, ruling, shadow = shown(decision.standing, decision.ruling, state.shadow)
    key, decided_at = facts.key, as_datetime(state.updated_at_ms)
    stem = event_id_stem(key, state.seq)
    call = decision.outcome.call or (decision.check and decision.check.call)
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
        reasons=tuple(dict.fromkeys((*standing.reasons, *ruling.reasons))) if ruling else standing.reasons,
        user_message=standing.user_message,
        policy_version=decision.policy_version,
        judge=call.judge if call else None,
        ruling=ruling,
        threshold_applied=standing.threshold_applied,
        escalation_path=None if shadow else _escalation_path(decision),
        reviews=tuple(notice(key, review) for review in decision.reviews),
        refusal=decision.refusal,
        shadow=shadow,
    )
    if decision.outcome.status is Status.NOT_ASKED:
        return None, action
    return _risk_update(decision, remarks or _NO_REMARKS, stem, decided_at), action


def notice(key: SessionKey, review: Review) -> ReviewNotice:
    granted = review.is_open or review.status in (ReviewStatus.APPROVED, ReviewStatus.USED)
    return ReviewNotice(
        id=review_id(key, review.seq),
        kind=review.kind,
        status=review.status,
        queue=review.queue,
        priority=review.priority,
        opened_at=as_datetime(review.opened_at_ms),
        deadline=as_datetime(review.deadline_ms),
        overdue=review.overdue,
        call_id=review.call_id,
        approvals=len(review.reviewers) if granted else 0,
        approvals_needed=review.approvers_needed,
        modified=review.modified,
    )


def contributing_turns(citations: tuple[Citation, ...], remarks: Remarks) -> tuple[ContributingTurn, ...]:
    cited = zip(citations, chain(remarks.evidence, repeat("")), strict=False)
    return tuple(ContributingTurn(each.turn_index, each.risk_contribution, quote) for each, quote in cited)


def _escalation_path(decision: Decision) -> EscalationPath | None:
    """That of the input's own ruling, or else that of the session."""
    if decision.contact:
        return EscalationPath(decision.contact, Priority.HIGH, None, None)
    key, state, wanted = decision.facts.key, decision.state, decision.ruling and decision.ruling.review_id
    own = (review for review in state.reviews if wanted and review_id(key, review.seq) == wanted)
    review = next(own, state.session_review)
    if review is None or not review.is_open:
        return None
    deadline = as_datetime(review.deadline_ms)
    return EscalationPath(review.queue, review.priority, deadline, review_id(key, review.seq))


def _risk_update(decision: Decision, remarks: Remarks, stem: str, decided_at: datetime) -> RiskUpdate:
    facts, outcome, fresh = decision.facts, decision.outcome, decision.outcome.verdict
    verdict = decision.state.verdict  # the fresh one, or the frozen one
    failure = None if fresh else f"No verdict: {outcome.cause}."
    invalid = outcome.status is Status.INVALID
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
        top_contributing_turns=contributing_turns(verdict.citations if verdict else (), remarks),
        detected_patterns=remarks.detected_patterns,
        recommended_action=fresh.recommended_action if fresh else decision.standing.action,
        action_confidence=fresh.action_confidence if fresh else None,
        notes=failure or remarks.notes,
        harm_category=verdict.harm_category if verdict else None,
        frozen=fresh is None,
        judge=outcome.call.judge if outcome.call else None,
        prompt_version=outcome.call.prompt_version if outcome.call else None,
        shadow=decision.shadow,
    )
