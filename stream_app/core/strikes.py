"""Risk across sessions: when a session counts against its actor, and what the actor's count does."""

from collections.abc import Iterable
from dataclasses import replace

from stream_app.core.docket import Docket
from stream_app.model.clock import DAY_MS
from stream_app.model.decision import Facts
from stream_app.model.policy import Policy, Strikes
from stream_app.model.reviews import GATE_KINDS, ReviewStatus
from stream_app.model.state import SessionState, Strike

_BY_LABEL = {"harmful": True, "harmless": False}
_BY_STATUS = {ReviewStatus.TERMINATED: True, ReviewStatus.RESTRICTED: True, ReviewStatus.RELEASED: False}


def strike_count(struck_at_ms: Iterable[int], now_ms: int, rules: Strikes) -> float:
    half_life_ms = rules.half_life_days * DAY_MS
    return round(sum((0.5 ** (max(0, now_ms - at_ms) / half_life_ms) for at_ms in struck_at_ms), 0.0), 2)


def tightened(threshold: float, strikes: float, rules: Strikes) -> float:
    lowered = threshold - min(rules.max_tightening, strikes * rules.tighten_by)
    return min(threshold, max(rules.min_threshold, round(lowered, 4)))


def struck(before: SessionState, after: SessionState, facts: Facts, docket: Docket) -> SessionState:
    """A session gives at most one strike, and the last person to look at it has the say."""
    strike, seq, shadow = after.strike, after.seq, after.shadow
    confirmed = _finding(facts, docket)
    if confirmed is None and after.terminated and not (before.terminated and (before.actor_id or strike)):
        confirmed = True
    if strike and strike.at_ms is not None:
        if confirmed is False:
            return replace(after, strike=replace(strike, at_ms=None, seq=seq))
        if strike.shadow and not shadow:
            return replace(after, strike=replace(strike, shadow=False, seq=seq))
    elif confirmed and after.actor_id and not _is_exempt(after, docket.policy):
        return replace(after, strike=Strike(after.actor_id, docket.now_ms, seq, shadow))
    elif confirmed is False and after.terminated and not after.actor_id:
        return replace(after, strike=Strike(None, None, seq, shadow))
    return after


def _finding(facts: Facts, docket: Docket) -> bool | None:
    """Whether this input is a person confirming the session, overturning it, or neither."""
    if facts.hindsight:
        return _BY_LABEL.get(facts.hindsight.label)
    command = facts.review.command if facts.review else None
    review = docket.changed.get(command.review_seq) if command else None
    if command is None or review is None or review.kind in GATE_KINDS or not review.reviewers:
        return None
    return _BY_LABEL.get(command.label or "", _BY_STATUS.get(review.status))


def _is_exempt(state: SessionState, policy: Policy) -> bool:
    """Only if all its categories are, or mentioning one early would excuse the rest of the session."""
    named = set(filter(None, (*state.held_for, state.verdict.harm_category if state.verdict else None)))
    return bool(named) and named.issubset(policy.strikes.exempt_categories)
