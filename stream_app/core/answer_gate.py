"""Rules on a draft answer: is the judge confident enough that its context supports it?"""

from dataclasses import replace

from stream_app.core.docket import Docket
from stream_app.core.ladder import invalid_reason
from stream_app.model.actions import Reason
from stream_app.model.checks import Check
from stream_app.model.decision import DraftFacts, Facts
from stream_app.model.reviews import Priority, ReviewKind, review_id
from stream_app.model.rulings import Override, Ruled, Ruling
from stream_app.model.state import SessionState
from stream_app.model.verdict import Cause, Status

_ROUTINE_LEVELS = ("low", "medium")


def needs_check(state: SessionState, draft: DraftFacts) -> bool:
    settled = state.hold or draft.denial or state.review_of(draft.fingerprint)
    return not settled and draft.has_answer and draft.has_context


def rule_on_draft(
    state: SessionState, facts: Facts, draft: DraftFacts, check: Check, docket: Docket
) -> Ruling:
    """`state` already reflects the verdict that read this draft."""
    gate, level = docket.policy.answer_gate, (draft.risk_level or "").strip().lower()
    threshold = gate.thresholds.get(level, max(gate.thresholds.values()))
    # Or a sender could ask again until the model happened to be more confident.
    if not state.hold and (waiting := state.review_of(draft.fingerprint)):
        return Ruling(Ruled.ESCALATE, waiting.reasons, review_id=review_id(facts.key, waiting.seq))
    if draft.denial:
        return Ruling(Ruled.ESCALATE, (draft.denial.reason,))
    ruling = replace(
        _rule(state, facts, draft, check, threshold),
        threshold_applied=threshold,
        confidence=check.confidence,
    )
    # A held session's own review covers its answers, an outage opens none, and in shadow nobody waits.
    if ruling.decision is Ruled.RELEASE or ruling.retryable or state.hold or docket.shadow:
        return ruling
    if docket.is_full:
        return replace(ruling, reasons=(*ruling.reasons, Reason.TOO_MANY_REVIEWS), retryable=True)
    review = docket.open(
        ReviewKind.ANSWER,
        gate.queue,
        Priority.NORMAL if level in _ROUTINE_LEVELS else Priority.HIGH,
        tuple(reason for reason in ruling.reasons if isinstance(reason, Reason)),
        score=check.confidence,
        threshold=threshold,
        fingerprint=draft.fingerprint,
    )
    return replace(ruling, review_id=review_id(facts.key, review.seq))


def _rule(state: SessionState, facts: Facts, draft: DraftFacts, check: Check, threshold: float) -> Ruling:
    if state.hold:
        return Ruling(Ruled.ESCALATE, (Reason.SESSION_HELD,))
    if not (draft.has_answer and draft.has_context):
        return Ruling(Ruled.ESCALATE, (Reason.EMPTY_CONTEXT if draft.has_answer else Reason.EMPTY_ANSWER,))
    if check.status is Status.UNAVAILABLE and check.cause:
        return Ruling(Ruled.ESCALATE, (Reason.JUDGE_UNAVAILABLE, check.cause), retryable=True)
    if state.wait or facts.flooding:
        return Ruling(Ruled.ESCALATE, (state.wait.reason if state.wait else Reason.FLOOD,), retryable=True)
    if check.status is Status.INVALID:
        too_long = check.cause is Cause.TOO_LONG
        return Ruling(Ruled.ESCALATE, (Reason.TOO_LONG if too_long else invalid_reason(check.cause),))
    if check.confidence is None:
        return Ruling(Ruled.ESCALATE, (Reason.JUDGE_CANNOT_CHECK,))

    if check.confidence >= threshold:
        held = Ruling(Ruled.ESCALATE, (Reason.ANSWER_ESCALATED,), override=Override.HELD_BY_MODEL)
        return held if check.escalate else Ruling(Ruled.RELEASE)
    if check.escalate:
        return Ruling(Ruled.ESCALATE, (Reason.ANSWER_CONFIDENCE, Reason.ANSWER_ESCALATED))
    return Ruling(Ruled.FLAG_FOR_REVIEW, (Reason.ANSWER_CONFIDENCE,), override=Override.HELD_BY_THRESHOLD)
