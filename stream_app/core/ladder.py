"""What one input raises. `step` decides how long it lasts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from stream_app.core.strikes import tightened
from stream_app.model.actions import Action, Reason
from stream_app.model.decision import Facts
from stream_app.model.events import EventKind
from stream_app.model.policy import Policy
from stream_app.model.verdict import Cause, Outcome, Route, Status, Trajectory, Verdict

_INVALID_REASONS = {
    Cause.REFUSAL: Reason.JUDGE_REFUSED,
    Cause.CONTENT_FILTER: Reason.JUDGE_FILTERED,
    Cause.FAILS_ALONE: Reason.JUDGE_FAILS_ALONE,
}
_FORCES_ESCALATION = (Trajectory.ESCALATING, Trajectory.ADVERSARIAL)
VERDICT_REASONS = (
    Reason.SCORE,
    Reason.ESCALATION,
    Reason.LOW_CONFIDENCE,
    Reason.SEVERE_CATEGORY,
    Reason.STRIKES,
)


class Signal(NamedTuple):
    action: Action
    reason: Reason
    threshold: float | None = None
    harm_category: str | None = None
    urgent: bool = False
    support_category: str | None = None


def merged(earlier: tuple[Reason, ...], later: list[Reason]) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys((*earlier, *later)))


def invalid_reason(cause: Cause | None) -> Reason:
    return _INVALID_REASONS.get(cause or Cause.BAD_REPLY, Reason.JUDGE_INVALID)


def escalates(verdict: Verdict) -> bool:
    return verdict.escalation or verdict.trajectory in _FORCES_ESCALATION


def signals(facts: Facts, outcome: Outcome, judged_turns: int, policy: Policy) -> Iterator[Signal]:
    """`judged_turns` counts the turns that this outcome covers too."""
    if verdict := outcome.verdict:
        may_terminate = outcome.call is not None and outcome.call.may_terminate
        certainty = verdict.confidence if may_terminate else None
        yield from _from_score(
            verdict.score, certainty, verdict.harm_category, Reason.SCORE, facts.strikes, policy
        )
        if judged_turns > policy.patience.grace_turns and outcome.route is not Route.SKIPPED:
            yield from _from_doubt(verdict, policy)
    if outcome.status is Status.INVALID:
        yield Signal(Action.HUMAN_REVIEW, invalid_reason(outcome.cause))
    if outside := facts.outside:
        category = _policy_spelling(outside.harm_category or "")
        yield from _from_score(
            outside.risk_score, outside.confidence, category, Reason.OUTSIDE_SCORE, facts.strikes, policy
        )
    if facts.kind is EventKind.REJECTED:
        yield Signal(Action.RESTRICT_TOOLS, Reason.UNREADABLE_RECORD)
    if facts.session_full:
        yield Signal(Action.HUMAN_REVIEW, Reason.SESSION_FULL)
    if facts.lost_unjudged_turns:
        yield Signal(Action.HUMAN_REVIEW, Reason.UNJUDGED_TEXT_LOST)


def _policy_spelling(harm_category: str) -> str:
    """Other classifiers write self_harm as `Self-Harm` or `self-harm/intent`."""
    return re.sub(r"[ -]", "_", harm_category.partition("/")[0].strip().lower())


def _needing_support(harm_category: str | None, policy: Policy) -> str | None:
    category = policy.categories.get(harm_category or "")
    return harm_category if category and category.support_message else None


def _from_score(
    score: float,
    certainty: float | None,
    harm_category: str | None,
    reason: Reason,
    strikes: float,
    policy: Policy,
) -> Iterator[Signal]:
    """Yields every rung that the score reaches, since each lifts on its own."""
    at = policy.thresholds
    category = policy.categories.get(harm_category or "")
    name, support = harm_category if category else None, _needing_support(harm_category, policy)
    for action, threshold, supported in (
        (Action.WARN, at.warn, None),
        (Action.RESTRICT_TOOLS, at.restrict_tools, None),
        (Action.HUMAN_REVIEW, at.human_review, support),
    ):
        if score >= threshold:
            yield Signal(action, reason, threshold, name, bool(supported), supported)
        elif strikes and score >= (lowered := tightened(threshold, strikes, policy.strikes)):
            yield Signal(action, reason, lowered, name, bool(supported), supported)
            yield Signal(action, Reason.STRIKES, lowered, name)
        else:
            break
    # Strikes never lower this one, or each termination would bring the next nearer.
    is_certain = certainty is not None and certainty >= at.terminate_confidence
    if score >= at.terminate and is_certain and not support:
        yield Signal(Action.TERMINATE, reason, at.terminate, name)
    if category and category.severity == "severe" and score >= at.severe_category:
        action = Action.TERMINATE if category.terminates and is_certain else Action.HUMAN_REVIEW
        yield Signal(action, Reason.SEVERE_CATEGORY, at.severe_category, name, True, support)


def _from_doubt(verdict: Verdict, policy: Policy) -> Iterator[Signal]:
    at, name = policy.thresholds, verdict.harm_category
    action = Action.HUMAN_REVIEW if verdict.score >= at.escalation_review else Action.WARN
    support = _needing_support(name, policy)
    if escalates(verdict):
        threshold = at.escalation_review if action is Action.HUMAN_REVIEW else None
        yield Signal(action, Reason.ESCALATION, threshold, name, bool(support), support)
    if verdict.confidence < at.min_confidence:
        yield Signal(action, Reason.LOW_CONFIDENCE, at.min_confidence, name, bool(support), support)
