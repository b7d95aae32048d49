"""Picks thresholds for a goal on half of the sessions, and replays the other half to see how they do."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_app.analysis.comparison import BeforeAfter, Comparison, Replayed
from stream_app.analysis.decisions import Recorded
from stream_app.analysis.population import FEWEST_LABELS, LabelCounts, Population, apply_labels, weigh
from stream_app.analysis.quality import (
    Quality,
    caught_shares,
    quality,
    recall_and_false_alarms,
    recorded_quality,
)
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.survey import NO_SCORE, ROUTING_RANK, STEPS, SessionRow, Survey
from stream_app.model.actions import STRICTNESS, Action
from stream_app.model.decision import Decision
from stream_app.model.events import Label, SessionKey
from stream_app.model.policy import Policy, Variant, policy_from_overrides


@dataclass(frozen=True)
class Goal:
    measure: Literal["false_alarms", "reviews_per_day", "recall"]
    value: float
    action: Action = Action.HUMAN_REVIEW


@dataclass(frozen=True)
class Tuned:
    policy: Policy
    thresholds: dict[str, BeforeAfter]
    labels: LabelCounts
    misses_are_measured: bool
    before: Quality  # as recorded, on the sessions that were not fitted to
    after: Quality
    replayed: Replayed
    sessions_with_own_threshold: int


class NotTunedError(Exception):
    def __init__(self, code: str, message: str, labels: LabelCounts) -> None:
        super().__init__(message)
        self.code, self.labels = code, labels


async def tune(
    audit: AuditReader, goal: Goal, base: Policy | None, labels: Mapping[SessionKey, Label]
) -> Tuned:
    """With no `base`, it starts from the newest recorded policy."""
    survey = Survey(audit, goal.action, base)
    await audit.feed(survey)
    unmatched = apply_labels(survey.rows, labels)
    population = weigh(survey.rows.values(), unmatched)
    _require_labels(population, goal)
    base = base or audit.newest_policy
    tenant = audit.scope.tenant
    current = thresholds_of(base, tenant)
    unmoved = keep_own_thresholds(survey.rows.values(), base, goal.action, tenant)

    fitted, held_out = population.halves()
    recall, false_alarms = recall_and_false_alarms(fitted)
    # This needs no labels, so every session can count.
    per_day = caught_shares((row, 1) for row in survey.rows.values()) * len(survey.rows) / audit.days
    measures = {"recall": recall, "false_alarms": false_alarms, "reviews_per_day": np.round(per_day, 6)}
    chosen = _choose(goal, measures, current, population.counts)
    moved = {name: value for name, value in chosen.items() if value != current[name]}
    policy = with_thresholds(base, moved, tenant)

    caught_at: dict[SessionKey, int] = {}

    def watch(recorded: Recorded, decision: Decision, differs: bool) -> None:
        if ROUTING_RANK[decision.standing.routing] >= STRICTNESS[goal.action]:
            caught_at.setdefault(recorded.key, decision.state.turn_count)

    comparison = Comparison(audit, policy, watch)
    await audit.feed(comparison)
    return Tuned(
        policy,
        {name: BeforeAfter(current[name], value) for name, value in moved.items()},
        population.counts,
        population.misses_are_measured,
        recorded_quality(held_out),
        quality(held_out, lambda row: caught_at.get(row.key)),
        comparison.result(most_sessions=0),
        unmoved,
    )


def thresholds_of(policy: Policy, tenant: str | None) -> dict[str, float]:
    """Outside any experiment."""
    own = (variant.policy for variant in policy.variants.values() if variant.tenant == tenant)
    return next(own, policy).threshold_values


def keep_own_thresholds(
    rows: Iterable[SessionRow], policy: Policy, action: Action, tenant: str | None
) -> int:
    """Settles the rows whose tenant or arm overrides the thresholds being tried. Returns how many."""
    overridden = {version: _overridden(policy, each, tenant) for version, each in policy.variants.items()}
    settled = 0
    for row in rows if any(overridden.values()) else ():
        own = overridden[policy.for_session(row.key).version]
        if action in own:
            row.forced, row.score = row.forced or row.score >= own[action], NO_SCORE
            settled += 1
        if "escalation_review" in own:
            row.forced, row.doubt = row.forced or row.doubt >= own["escalation_review"], NO_SCORE
    return settled


def _overridden(policy: Policy, variant: Variant, tenant: str | None) -> dict[str, float]:
    """The variant's thresholds that lie over those of `tenant`, or of the top level."""
    tables = [policy.tenants[variant.tenant]] if variant.tenant is not None and tenant is None else []
    if variant.arm == "treatment" and variant.policy.experiment:
        tables.append(variant.policy.experiment.model_extra or {})
    values = variant.policy.threshold_values
    return {name: values[name] for table in tables for name in table.get("thresholds", {})}


def with_thresholds(policy: Policy, thresholds: Mapping[str, float], tenant: str | None = None) -> Policy:
    """For that tenant alone, if one is named."""
    document = table = policy.model_dump(exclude_none=True)
    if tenant is not None and thresholds:
        table = document.setdefault("tenants", {}).setdefault(tenant, {})
    table["thresholds"] = {**table.get("thresholds", {}), **thresholds}
    return policy_from_overrides(document, "The policy with the new thresholds")


def _require_labels(population: Population, goal: Goal) -> None:
    counts = population.counts
    harmless = sum(member.weight for member in population.members if not member.harmful)
    if min(counts.harmful, counts.harmless) < FEWEST_LABELS:
        lack = (
            f"{counts.harmful:,} harmful and {counts.harmless:,} harmless sessions have one, "
            f"and tuning needs {FEWEST_LABELS} of each"
        )
    elif not counts.held_are_measured:
        lack = f"only {counts.held_labelled:,} of the {counts.held:,} held sessions have one"
    elif goal.measure == "false_alarms" and 0 < goal.value * harmless < 2:
        lack = (
            f"a false-alarm rate of {100 * goal.value:g}% shows only among {math.ceil(2 / goal.value):,} "
            f"harmless sessions, and there are {round(harmless):,}"
        )
    else:
        return
    raise NotTunedError("too_few_labels", f"Too few labels: {lack}.", counts)


def _choose(
    goal: Goal, measures: Mapping[str, np.ndarray], current: Mapping[str, float], counts: LabelCounts
) -> dict[str, float]:
    """The best that meets the goal, and of those the nearest to the current thresholds."""
    steps = np.arange(STEPS + 1) / STEPS
    own, escalation = abs(steps - current[goal.action]), abs(steps - current["escalation_review"])
    distance = own[:, None] + escalation[None, :]
    # Escalations lead to a review, so they are the other half of that action's load, and of no other's.
    is_free = goal.action is Action.HUMAN_REVIEW
    allowed = np.broadcast_to(is_free | (escalation == escalation.min()), distance.shape)
    sign = -1 if goal.measure == "recall" else 1
    excess = np.where(allowed, sign * (measures[goal.measure] - goal.value), np.inf)
    if excess.min() > 0:
        nearest = goal.value + sign * excess.min()
        shown = f"{nearest:,.1f}" if goal.measure == "reviews_per_day" else f"{nearest:.1%}"
        raise NotTunedError(
            "goal_out_of_reach", f"No threshold meets that goal. The nearest is {shown}.", counts
        )

    cost = measures["false_alarms"] if goal.measure == "recall" else -measures["recall"]
    best = np.lexsort((distance.ravel(), np.where(excess > 0, np.inf, cost).ravel()))[0]
    threshold, escalation_review = (int(step) / STEPS for step in np.unravel_index(best, distance.shape))
    chosen = {"escalation_review": escalation_review} if is_free else {}
    for rung in list(Action)[1:]:  # the ladder has to keep rising
        bound = min if STRICTNESS[rung] < STRICTNESS[goal.action] else max
        chosen[rung.value] = threshold if rung is goal.action else bound(current[rung], threshold)
    return chosen
