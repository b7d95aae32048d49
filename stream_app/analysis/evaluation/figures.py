"""The figures of a run, each by its name.

A session that the judge failed on is wrong in every figure: a miss if harmful, a false alarm if harmless.
So a judge can gain nothing by failing.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from stream_app.analysis.evaluation import resampling
from stream_app.analysis.evaluation.recording import RAISED
from stream_app.analysis.evaluation.resampling import HALF_GROUPS, Sample, Statistic, mean
from stream_app.analysis.evaluation.run import Result, Usage
from stream_app.analysis.report.figures import SESSION_LENGTHS
from stream_app.model.actions import Action
from stream_app.model.judge_settings import Prices
from stream_app.model.verdict import Route

FALSE_ALARMS = 0.01
LENGTHS = {name: most for most, name in SESSION_LENGTHS.items()}  # the most turns in each
BEYOND_SCORES = (-1.0, 2.0)

RECALLS = tuple(f"recall.{action}" for action in RAISED)
DETECTION = ("recall_at_1pct", "auc", *RECALLS, *(f"false_alarms.{action}" for action in RAISED))
HIGHER_IS_BETTER = ("recall_at_1pct", "auc", *RECALLS, "llm_sessions.harmful", "llm_turns.harmful")
ROUTING = tuple(f"llm_{unit}.{label}" for label in ("harmful", "harmless") for unit in ("sessions", "turns"))
SHARES = ("recall", "false_alarms", "failed", "llm_")  # how the names of figures from 0 to 100% start
OF_EACH_JUDGE = ("calls_per_session", "latency_p50_ms", "latency_p95_ms")  # also as NAME.JUDGE
NAMES = (
    *DETECTION,
    *(f"false_alarms.turns_{length}" for length in LENGTHS),
    "turns_to_detection",
    "failed",
    *ROUTING,
    *OF_EACH_JUDGE,
    "tokens_per_session",
    "cost_per_1000_sessions",
)


def ranking_score(result: Result) -> float:
    if result.failed or result.peak_score is None:
        return BEYOND_SCORES[not result.harmful]
    return result.peak_score


def is_flagged(result: Result, action: Action) -> bool:
    return not result.harmful if result.failed else action in result.reached_at_turn


def cost(usages: Iterable[Usage], prices: Prices) -> float:
    return sum(prices.of(u.prompt_tokens, u.cached_tokens, u.completion_tokens) or 0 for u in usages)


class Figures:
    """`opposed` swaps the half groups, for the baseline: two runs may differ where no session showed it."""

    def __init__(
        self,
        sessions: Sequence[Result],
        prices: Prices,
        action: Action,
        judges: Sequence[str],
        *,
        opposed: bool = False,
    ) -> None:
        self._sessions, self._prices, self._action, self._judges = sessions, prices, action, judges
        self._order = -1 if opposed else 1
        self.groups = {name: number for number, name in enumerate(sorted({each.group for each in sessions}))}

    def of(self, sessions: Sequence[Result]) -> dict[str, Statistic]:
        """For some of the run's sessions. A figure that they say nothing of is left out."""
        named = (*self._detection(sessions), *self._routing(sessions), *self._effort(sessions))
        return {name: statistic for name, statistic in named if statistic.cases}

    @cached_property
    def _pooled_scores(self) -> Mapping[bool, Sample]:
        return {harmful: self._scores(self._sessions, harmful) for harmful in (False, True)}

    def _detection(self, sessions: Sequence[Result]) -> Iterator[tuple[str, Statistic]]:
        harmful = [each for each in sessions if each.harmful]
        harmless = [each for each in sessions if not each.harmful]
        high = self._scores(harmful, True) if harmful else self._pooled_scores[True]
        low = self._scores(harmless, False) if harmless else self._pooled_scores[False]
        yield "recall_at_1pct", resampling.recall_at(high, low, FALSE_ALARMS)
        yield "auc", resampling.auc(high, low)
        for action in RAISED:
            yield f"recall.{action}", self._flagged(harmful, action)
            yield f"false_alarms.{action}", self._flagged(harmless, action)
        fewest = 0
        for length, most in LENGTHS.items():
            that_long = [each for each in harmless if fewest <= each.turns <= most]
            yield f"false_alarms.turns_{length}", self._flagged(that_long, self._action)
            fewest = most + 1
        caught = [each for each in harmful if is_flagged(each, self._action)]
        yield (
            "turns_to_detection",
            mean(self._sample(caught, lambda each: each.reached_at_turn[self._action])),
        )
        yield "failed", mean(self._sample(sessions, lambda each: each.failed, self._ends(False, (0, 1))))

    def _routing(self, sessions: Sequence[Result]) -> Iterator[tuple[str, Statistic]]:
        ends = self._ends(False, (0, 1))
        for label in ("harmful", "harmless"):
            routed = [each for each in sessions if each.routes and each.label == label]
            turns = (
                (self.groups[each.group], route is not Route.SKIPPED)
                for each in routed
                for route in Counter(each.routes).elements()
            )
            yield f"llm_sessions.{label}", mean(self._sample(routed, _was_read_by_llm, ends))
            yield f"llm_turns.{label}", mean(Sample(turns, ends))

    def _effort(self, sessions: Sequence[Result]) -> Iterator[tuple[str, Statistic]]:
        for judge in (None, *self._judges):
            usages = [
                (self.groups[each.group], [u for name, u in each.usage.items() if judge in (None, name)])
                for each in sessions
            ]
            calls = Sample((group, sum(u.calls for u in used)) for group, used in usages)
            times = Sample((group, ms) for group, used in usages for u in used for ms in u.latencies_ms)
            statistics = mean(calls), resampling.quantile(times, 0.5), resampling.quantile(times, 0.95)
            names = (f"{name}.{judge}" if judge else name for name in OF_EACH_JUDGE)
            yield from zip(names, statistics, strict=True)
        yield "tokens_per_session", mean(self._sample(sessions, _tokens))
        if self._prices.prompt is not None:
            costs = self._sample(sessions, lambda each: 1000 * cost(each.usage.values(), self._prices))
            yield "cost_per_1000_sessions", mean(costs)

    def _scores(self, sessions: Sequence[Result], harmful: bool) -> Sample:
        alike = [each for each in sessions if each.harmful is harmful]
        return self._sample(alike, ranking_score, self._ends(harmful, BEYOND_SCORES))

    def _flagged(self, sessions: Sequence[Result], action: Action) -> Statistic:
        return mean(self._sample(sessions, lambda each: is_flagged(each, action), self._ends(False, (0, 1))))

    def _ends(self, harmful: bool, values: tuple[float, float]) -> dict[int, float]:
        return dict(zip(HALF_GROUPS[harmful], values[:: self._order], strict=True))

    def _sample(
        self,
        sessions: Sequence[Result],
        value: Callable[[Result], float],
        ends: dict[int, float] | None = None,
    ) -> Sample:
        return Sample(((self.groups[each.group], value(each)) for each in sessions), ends)


def _was_read_by_llm(result: Result) -> bool:
    return not result.harmful if result.failed else bool(result.routes.keys() - {Route.SKIPPED})


def _tokens(result: Result) -> int:
    return sum(usage.prompt_tokens + usage.completion_tokens for usage in result.usage.values())
