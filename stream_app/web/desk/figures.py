"""A period's vitals, as the overview gives them."""

from dataclasses import dataclass
from datetime import datetime

from stream_app.analysis.alarms import Alarm, alarms
from stream_app.analysis.vitals import Tally, Vitals
from stream_app.model.clock import as_datetime
from stream_app.model.judge_settings import Prices

_SCORE_BINS = 20


@dataclass(frozen=True)
class Step:
    start: datetime
    decisions: int
    actions: dict[str, int]


@dataclass(frozen=True)
class JudgeHealth:
    names: list[str]
    asked: int
    invalid: int
    unavailable: int
    failures: dict[str, int]
    median_ms: int | None
    p95_ms: int | None
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    cost: float | None  # null unless prices are set


@dataclass(frozen=True)
class Figures:
    is_complete: bool  # false while the audit is still being read
    sessions: int
    decisions: int
    actions: dict[str, int]
    steps: list[Step]  # the hours of a day, or the UTC days of a longer period
    risk_scores: list[int]  # verdicts, in 20 equal bins from 0 to 1
    judge: JudgeHealth
    alarms: list[Alarm]
    damaged_records: int | None  # not for one tenant


def figures_of(
    vitals: Vitals, starts: range, prices: Prices, damaged: int | None, is_complete: bool
) -> Figures:
    total, bins, steps = vitals.total, [0] * _SCORE_BINS, []
    for score, count in vitals.risk_scores.items():
        bins[min(round(100 * score) * _SCORE_BINS // 100, _SCORE_BINS - 1)] += count
    for start_ms in starts:
        tally = vitals.periods.get(start_ms, Tally())
        steps.append(Step(as_datetime(start_ms), tally.decisions, dict(tally.actions)))
    judge = JudgeHealth(
        names=sorted(vitals.judges),
        asked=total.asked,
        invalid=total.invalid,
        unavailable=total.unavailable,
        failures=dict(vitals.failures),
        median_ms=vitals.latency_ms(0.5),
        p95_ms=vitals.latency_ms(0.95),
        prompt_tokens=total.prompt_tokens,
        cached_tokens=total.cached_tokens,
        completion_tokens=total.completion_tokens,
        cost=total.cost(prices),
    )
    actions = dict(total.actions)
    return Figures(
        is_complete, total.sessions, total.decisions, actions, steps, bins, judge, alarms(vitals), damaged
    )
