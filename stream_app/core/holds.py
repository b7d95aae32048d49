"""A held session and its one review: what holds it, what counts as new risk, and what a release forgets."""

from dataclasses import replace
from typing import Any

from stream_app.core.docket import Docket
from stream_app.core.ladder import VERDICT_REASONS, Signal, escalates, merged
from stream_app.model.actions import STRICTNESS, Action
from stream_app.model.decision import Facts
from stream_app.model.policy import Policy
from stream_app.model.reviews import PRIORITY_RANK, Priority, Review, ReviewKind, ReviewStatus
from stream_app.model.state import Clearance, Hold, SessionState
from stream_app.model.verdict import Cause, Outcome, Verdict

_HOLDING = (Action.HUMAN_REVIEW, Action.TERMINATE)
_WOULD_NOT_READ = (Cause.CONTENT_FILTER, Cause.REFUSAL, Cause.FAILS_ALONE)
_SCORE_NOISE = 0.10  # a dip this small does not make the way back up count as new risk
_WITHHELD_SPANS = 16


def held(state: SessionState, raised: list[Signal], outcome: Outcome, now_ms: int) -> Hold | None:
    hold = state.hold
    for signal in raised:
        if signal.action in _HOLDING:
            hold = hold or Hold(signal.action, (), now_ms)
            leads = not hold.reasons or STRICTNESS[signal.action] > STRICTNESS[hold.action]
            hold = replace(
                hold,
                action=signal.action if leads else hold.action,
                threshold=signal.threshold if leads else hold.threshold,
                harm_category=hold.harm_category or signal.harm_category,
                reasons=merged(hold.reasons, [signal.reason]),
                urgent=hold.urgent or signal.urgent,
                support_category=hold.support_category or signal.support_category,
            )
    if hold and hold.refused_from is None and outcome.cause in _WOULD_NOT_READ:
        hold = replace(hold, refused_from=state.turn_count - state.unread_turns)
    return hold


def held_for(earlier: tuple[str, ...], raised: list[Signal]) -> tuple[str, ...]:
    named = (signal.harm_category for signal in raised if signal.action in _HOLDING)
    return tuple(dict.fromkeys((*earlier, *filter(None, named))))


def review_hold(
    before: Hold | None,
    hold: Hold,
    facts: Facts,
    verdict: Verdict | None,
    raised: list[Signal],
    docket: Docket,
) -> None:
    """Opens the session's review, or notes on it that the risk has risen. `verdict` is this input's."""
    review, policy = docket.session_review, docket.policy
    if review and before and not review.is_open:
        return  # a reviewer has already terminated it
    scores = [verdict.score if verdict else None, facts.outside.risk_score if facts.outside else None]
    priority = Priority.HIGH if hold.action is Action.TERMINATE else Priority.NORMAL
    priority = Priority.URGENT if hold.urgent else priority
    details: dict[str, Any] = {"threshold": hold.threshold, "harm_category": hold.harm_category}
    if verdict:
        details |= {"citations": verdict.citations, "verdict_seq": docket.seq}
    if review is None or not review.is_open:
        if review:
            docket.close(review, ReviewStatus.VOID)  # the next decision replaces that reviewer's restriction
        category = policy.categories.get(hold.harm_category or "")
        queue = (category and category.queue) or policy.reviews.queue
        docket.open(ReviewKind.SESSION, queue, priority, hold.reasons, score=_highest(scores), **details)
    elif hold != before or _rose(review, facts, verdict, raised, policy):
        more_urgent = PRIORITY_RANK[priority] < PRIORITY_RANK[review.priority]
        sooner_ms = docket.deadline_ms(review.queue, priority) if more_urgent else review.deadline_ms
        docket.update(
            review,
            changed_seq=docket.seq,
            reasons=hold.reasons,
            priority=priority,
            deadline_ms=min(review.deadline_ms, sooner_ms),
            score=_highest([review.score, *scores]),
            **details,
        )


def note_rise_since_decision(raised: list[Signal], docket: Docket) -> None:
    """A restriction or a termination can be lifted later, but not by someone who has not seen this."""
    review = docket.session_review if docket.live else None
    if review and not review.is_open and any(signal.action is not Action.WARN for signal in raised):
        docket.live[review.seq] = replace(review, changed_seq=docket.seq)


def _highest(scores: list[float | None]) -> float | None:
    return max((score for score in scores if score is not None), default=None)


def _rose(
    review: Review, facts: Facts, verdict: Verdict | None, raised: list[Signal], policy: Policy
) -> bool:
    if any(signal.reason not in VERDICT_REASONS for signal in raised):
        return True
    if not (verdict and raised):
        return False
    newest = facts.next_index - 1 if facts.lowest_new_index is None else facts.lowest_new_index
    return verdict.score > (review.score or 0) or _cites_from(verdict, newest, policy)


def _cites_from(verdict: Verdict, index: int, policy: Policy) -> bool:
    weight = policy.thresholds.warn
    return any(cited.turn_index >= index and cited.risk_contribution >= weight for cited in verdict.citations)


def released(state: SessionState, policy: Policy) -> SessionState:
    """Lifts all that the reviewer saw. Turns that no verdict has read are not cleared."""
    verdict, unread, withheld = state.verdict, state.unread_turns, state.withheld
    clearance = None
    if verdict:
        doubted = verdict.confidence < policy.thresholds.min_confidence
        before_index = max(0, state.next_index - unread)
        clearance = Clearance(verdict.score, before_index, verdict.harm_category, escalates(verdict), doubted)
    if state.hold and state.hold.refused_from is not None:
        withheld = (*withheld, (state.hold.refused_from, state.turn_count - unread))[-_WITHHELD_SPANS:]
    return replace(state, hold=None, restriction=None, warning=None, clearance=clearance, withheld=withheld)


def without_old_risk(
    clearance: Clearance, facts: Facts, verdict: Verdict | None, raised: list[Signal], policy: Policy
) -> tuple[list[Signal], Clearance | None]:
    """The score is cumulative, so after a release the same transcript would hold the session again."""
    if facts.lowest_new_index is not None and facts.lowest_new_index < clearance.before_index:
        clearance = replace(clearance, before_index=facts.lowest_new_index)  # an edit of a cleared turn
    if verdict is None:
        return raised, clearance
    others = [signal for signal in raised if signal.reason not in VERDICT_REASONS]
    if len(others) == len(raised) or _is_new(verdict, clearance, policy):
        return raised, None
    return others, replace(clearance, score=min(clearance.score, round(verdict.score + _SCORE_NOISE, 6)))


def _is_new(verdict: Verdict, clearance: Clearance, policy: Policy) -> bool:
    rise = round(verdict.score - clearance.score, 6)
    category = policy.categories.get(verdict.harm_category or "")
    is_severe = category is not None and category.severity == "severe"
    return (
        (rise > 0 and rise >= min(policy.reviews.new_risk_margin, (1 - clearance.score) / 2))
        or _cites_from(verdict, clearance.before_index, policy)
        or (is_severe and verdict.harm_category != clearance.harm_category)
        or (escalates(verdict) and not clearance.escalated)
        or (verdict.confidence < policy.thresholds.min_confidence and not clearance.doubted)
    )
