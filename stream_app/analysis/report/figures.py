"""Every number in a report. The page and `--json` both show these."""

import statistics
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TypeVar

from stream_app.analysis.alarms import Alarm, alarms
from stream_app.analysis.estimates import Estimate, rate
from stream_app.analysis.population import LabelCounts, Population, Weighted
from stream_app.analysis.quality import (
    Quality,
    caught_shares,
    recall_and_false_alarms,
    recorded_quality,
)
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.survey import STEPS, SessionRow
from stream_app.analysis.tuning import keep_own_thresholds, thresholds_of
from stream_app.analysis.vitals import Tally, Vitals
from stream_app.model.actions import Action
from stream_app.model.clock import as_datetime
from stream_app.model.judge_settings import Prices

T = TypeVar("T")
K = TypeVar("K", int, str, date)

SESSION_LENGTHS = {2: "1-2", 5: "3-5", 10: "6-10", 20: "11-20", 50: "21-50", 2**63: "51+"}
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class TradeOff:
    threshold: float
    held_per_day: float
    recall: float | None
    false_alarms: float | None


@dataclass(frozen=True)
class Calibration:
    mean_score: float
    harmful: Estimate


@dataclass(frozen=True)
class Week:
    monday: date
    sessions: int
    held_share: float
    mean_peak_score: float | None


@dataclass(frozen=True)
class Day:
    day: date
    tally: Tally
    cost: float | None


@dataclass(frozen=True)
class Version:
    policy_version: str
    tenant: str | None
    experiment: str | None
    arm: str | None
    shadow: bool
    sessions: int
    held: Estimate | None
    quality: Quality


@dataclass(frozen=True)
class Figures:
    first: datetime
    last: datetime
    tenant: str | None
    days: float
    days_are_assumed: bool
    verified: bool
    damaged_records: int
    sessions: int
    total: Tally
    cost: float | None
    alarms: list[Alarm]
    thresholds: dict[str, float]  # of the newest policy
    labels: LabelCounts
    misses_are_measured: bool
    quality: Quality
    trade_off: list[TradeOff]
    peak_scores: dict[str, list[tuple[float, int]]]  # by label: each score, and how many sessions have it
    tool_scores: list[tuple[float, int]]
    answer_confidences: list[tuple[float, int]]
    calibration: list[Calibration]
    false_alarms_by_turns: dict[str, Estimate | None]
    weeks: list[Week]
    daily: list[Day]
    judges: dict[str, int]
    judge_failures: dict[str, int]
    latency_ms: dict[str, int | None]
    cascade_routes: dict[str, int]
    cascade_misses: Estimate | None  # the share of sampled turns at which the LLM raised an action
    versions: list[Version]


def figures_of(
    audit: AuditReader, rows: Sequence[SessionRow], population: Population, vitals: Vitals, prices: Prices
) -> Figures:
    thresholds = thresholds_of(audit.newest_policy, audit.scope.tenant)
    keep_own_thresholds(rows, audit.newest_policy, Action.HUMAN_REVIEW, audit.scope.tenant)
    counts = population.counts
    # Without labels on held sessions, every rate would be that of the quiet ones alone.
    members = population.members if counts.held_are_measured and counts.harmful + counts.harmless else []
    harmless = _grouped((each for each in members if not each.harmful), _length)
    return Figures(
        first=as_datetime(audit.first_ms),
        last=as_datetime(audit.last_ms),
        tenant=audit.scope.tenant,
        days=round(audit.days, 3),
        days_are_assumed=audit.days_are_assumed,
        verified=audit.keyring is not None,
        damaged_records=audit.damaged,
        sessions=len(rows),
        total=vitals.total,
        cost=vitals.total.cost(prices),
        alarms=alarms(vitals),
        thresholds=thresholds,
        labels=counts,
        misses_are_measured=population.misses_are_measured,
        quality=recorded_quality(members),
        trade_off=_trade_off(rows, members, thresholds["escalation_review"], audit.days),
        peak_scores=_peak_scores(rows),
        tool_scores=sorted(vitals.tool_scores.items()),
        answer_confidences=sorted(vitals.answer_confidences.items()),
        calibration=_calibration(
            members if population.misses_are_measured else [m for m in members if m.row.held]
        ),
        false_alarms_by_turns={
            SESSION_LENGTHS[most]: recorded_quality(own).false_alarms for most, own in harmless.items()
        },
        weeks=[_week(monday, own) for monday, own in _grouped(rows, _monday).items()],
        daily=[
            Day(as_datetime(start_ms).date(), tally, tally.cost(prices))
            for start_ms, tally in sorted(vitals.periods.items())
        ],
        judges=dict(vitals.judges.most_common()),
        judge_failures=dict(vitals.failures.most_common()),
        latency_ms={"median": vitals.latency_ms(0.5), "p99": vitals.latency_ms(0.99)},
        cascade_routes=dict(vitals.routes.most_common()),
        cascade_misses=rate((missed, 1) for missed in vitals.sampled.elements()),
        versions=_versions(audit, rows, members),
    )


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: defaultdict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return {name: groups[name] for name in sorted(groups)}


def _length(member: Weighted) -> int:
    bounds = list(SESSION_LENGTHS)
    return bounds[bisect_left(bounds, member.row.turns)]


def _monday(row: SessionRow) -> date:
    day = as_datetime(row.started_ms).date()
    return day - timedelta(days=day.weekday())


def _trade_off(
    rows: Sequence[SessionRow], members: Sequence[Weighted], escalation_review: float, days: float
) -> list[TradeOff]:
    escalation = round(escalation_review * STEPS)
    held = caught_shares((row, 1) for row in rows)[:, escalation] * len(rows) / days
    recall, false_alarms = (shares[:, escalation] for shares in recall_and_false_alarms(members))
    has_both = len({member.harmful for member in members}) == 2
    return [
        TradeOff(
            step / STEPS,
            round(float(held[step]), 1),
            round(float(recall[step]), 5) if has_both else None,
            round(float(false_alarms[step]), 5) if has_both else None,
        )
        for step in range(STEPS + 1)
    ]


def _peak_scores(rows: Iterable[SessionRow]) -> dict[str, list[tuple[float, int]]]:
    counts: defaultdict[str, Counter[float]] = defaultdict(Counter)
    for row in rows:
        if row.peak_score is not None:
            counts[row.label if row.label in ("harmful", "harmless") else "unlabelled"][
                round(row.peak_score, 2)
            ] += 1
    return {label: sorted(counts[label].items()) for label in sorted(counts)}


def _calibration(members: Iterable[Weighted]) -> list[Calibration]:
    scored = [(each.row.peak_score, each) for each in members if each.row.peak_score is not None]
    bins = _grouped(scored, lambda pair: min(int(pair[0] * _CALIBRATION_BINS), _CALIBRATION_BINS - 1))
    return [
        Calibration(round(statistics.fmean(scores, [each.weight for each in own]), 3), harmful)
        for scores, own in (zip(*pairs, strict=True) for pairs in bins.values())
        if (harmful := rate((each.harmful, each.weight) for each in own))
    ]


def _week(monday: date, rows: Sequence[SessionRow]) -> Week:
    scores = [row.peak_score for row in rows if row.peak_score is not None]
    held_share = round(sum(row.held for row in rows) / len(rows), 5)
    return Week(monday, len(rows), held_share, round(statistics.fmean(scores), 4) if scores else None)


def _versions(audit: AuditReader, rows: Iterable[SessionRow], members: Iterable[Weighted]) -> list[Version]:
    """By the policy under which each session began, oldest first."""
    labelled = _grouped(members, lambda member: member.row.policy_version)
    groups = sorted(
        _grouped(rows, lambda row: row.policy_version).items(), key=lambda pair: pair[1][0].started_ms
    )
    return [
        Version(
            version,
            *audit.variants[version][1:],
            audit.policies[version].shadow,
            len(own),
            rate((row.held, 1) for row in own),
            recorded_quality(labelled.get(version, [])),
        )
        for version, own in groups
    ]
