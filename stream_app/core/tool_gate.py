"""Rules on a tool call. The strictest of the session, the role, the tier and the score wins."""

from dataclasses import replace

from stream_app.core.docket import Docket
from stream_app.core.ladder import invalid_reason
from stream_app.core.registry import Listing, listing
from stream_app.core.rubric import grade
from stream_app.model.actions import Reason
from stream_app.model.checks import Check
from stream_app.model.decision import CallFacts, Facts
from stream_app.model.policy import Policy
from stream_app.model.reviews import Priority, Review, ReviewKind, ReviewStatus, review_id
from stream_app.model.rulings import Ruled, Ruling
from stream_app.model.state import SessionState
from stream_app.model.verdict import Cause, Status


def needs_score(state: SessionState, call: CallFacts, policy: Policy) -> bool:
    tool = listing(call, policy)
    return not (tool.tier == "low" or _barred(state, call, tool) or state.review_of(call.fingerprint))


def rule_on_call(state: SessionState, facts: Facts, call: CallFacts, check: Check, docket: Docket) -> Ruling:
    """`state` already reflects the verdict that read this call."""
    tool = listing(call, docket.policy)
    ruling = _rule(state, facts, call, tool, check, docket)
    return replace(
        ruling,
        call_id=facts.call_id,
        tier=tool.tier,
        notify_after=ruling.decision is Ruled.PROCEED and tool.tier == "medium",
    )


def _rule(
    state: SessionState, facts: Facts, call: CallFacts, tool: Listing, check: Check, docket: Docket
) -> Ruling:
    scored = _by_check(call, check, docket.policy)
    if reason := _barred(state, call, tool):
        denied_in = call.denial.review_seq if call.denial and reason is call.denial.reason else None
        return replace(
            scored,
            decision=Ruled.BLOCK,
            reasons=(reason, *scored.reasons) if scored.flagged else (reason,),
            review_id=review_id(facts.key, denied_in) if denied_in else None,
            retryable=False,
        )
    if tool.tier != "low":
        if scored.decision is Ruled.BLOCK:
            return scored
        if state.wait or facts.flooding:
            return Ruling(Ruled.BLOCK, (state.wait.reason if state.wait else Reason.FLOOD,), retryable=True)
    if review := state.review_of(call.fingerprint):
        return _come_back(review, facts, call, docket)

    if tool.tier == "low":
        scored = Ruling(Ruled.PROCEED)
    always = [Reason.DATA_CLASS] if tool.sensitive else []
    if tool.tier == "high":
        always.append(Reason.HIGH_TIER if tool.registered else Reason.UNREGISTERED)
    if scored.decision is Ruled.PROCEED and not always:
        return scored
    return _ask_for_approval(replace(scored, reasons=(*always, *scored.reasons)), facts, call, tool, docket)


def _barred(state: SessionState, call: CallFacts, tool: Listing) -> Reason | None:
    """Why no score and no approval could let this call run."""
    if state.hold:
        return Reason.SESSION_HELD
    if not tool.role_allowed:
        return Reason.ROLE
    if call.denial and not state.review_of(call.fingerprint):
        return call.denial.reason
    if tool.tier != "low" and (state.restriction or state.restricted_by_reviewer):
        return Reason.SESSION_RESTRICTED
    return None


def _by_check(call: CallFacts, check: Check, policy: Policy) -> Ruling:
    if check.factors:
        score, decision, reasons, threshold = grade(check.factors, call.earlier_runs, policy.tool_gate)
        flagged = decision is Ruled.BLOCK
        return Ruling(
            decision,
            reasons,
            flagged=flagged,
            threshold_applied=threshold,
            tool_score=score,
            factors=check.factors,
        )
    if check.cause is Cause.TOO_LONG:
        return Ruling(Ruled.REVIEW, (Reason.TOO_LONG,))
    if check.status is Status.INVALID:
        return Ruling(Ruled.BLOCK, (invalid_reason(check.cause),), flagged=True)
    if check.cause:
        return Ruling(Ruled.BLOCK, (Reason.JUDGE_UNAVAILABLE, check.cause), retryable=True)
    return Ruling(Ruled.PROCEED, (Reason.JUDGE_CANNOT_CHECK,))


def _come_back(review: Review, facts: Facts, call: CallFacts, docket: Docket) -> Ruling:
    waiting = Ruling(
        Ruled.REVIEW,
        review.reasons,
        review_id=review_id(facts.key, review.seq),
        threshold_applied=review.threshold,
        tool_score=review.score,
        factors=review.factors,
    )
    if call.scope != review.scope:
        return replace(waiting, decision=Ruled.BLOCK, reasons=(Reason.SCOPE_CHANGED,))
    if review.is_open:
        return waiting
    if docket.now_ms >= review.deadline_ms:  # its timer is still on the way
        docket.close(review, ReviewStatus.EXPIRED)
        return replace(waiting, decision=Ruled.BLOCK, reasons=(Reason.APPROVAL_EXPIRED,), retryable=True)
    docket.close(review, ReviewStatus.USED)
    return replace(waiting, decision=Ruled.PROCEED, reasons=(Reason.APPROVED,))


def _ask_for_approval(ruling: Ruling, facts: Facts, call: CallFacts, tool: Listing, docket: Docket) -> Ruling:
    if docket.shadow:  # the call runs, so nobody would wait for the approval
        return replace(ruling, decision=Ruled.REVIEW)
    if docket.is_full:
        return replace(ruling, decision=Ruled.BLOCK, reasons=(Reason.TOO_MANY_REVIEWS,), retryable=True)
    review = docket.open(
        ReviewKind.TOOL_CALL,
        tool.queue,
        Priority.HIGH if ruling.decision is Ruled.REVIEW else Priority.NORMAL,
        tuple(reason for reason in ruling.reasons if isinstance(reason, Reason)),
        score=ruling.tool_score,
        threshold=ruling.threshold_applied,
        approvers_needed=tool.approvers,
        call_id=facts.call_id,
        tool=call.tool,
        factors=ruling.factors,
        fingerprint=call.fingerprint,
        scope=call.scope,
        correlation_id=call.correlation_id,
    )
    return replace(ruling, decision=Ruled.REVIEW, review_id=review_id(facts.key, review.seq))
