"""A Bayesian bootstrap like that of `estimates`, but over groups of sessions, and for any statistic.

Each draw gives every group a random weight. A statistic turns a row of weights into a number. The first row
weighs all sessions alike, and gives the value itself.

An outcome that was never seen may still occur, so a sample with `ends` gets half a group more at each end.
For a rate over unrelated sessions that is Jeffreys' interval.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_app.analysis.estimates import Estimate

Floats = NDArray[np.float64]

_DRAWS = 2000
_WEIGHTS_AT_ONCE = 1_000_000
_ROUNDING = 1e-9
# The half groups of harmless and of harmful samples are the last columns of the weights.
HALF_GROUPS = {False: (-1, -2), True: (-3, -4)}


class Statistic(NamedTuple):
    of: Callable[[Floats], Floats]
    cases: int


class Sample:
    """Each case is a group's number and a value. `ends` maps a half group's column to its value."""

    def __init__(self, cases: Iterable[tuple[int, float]], ends: dict[int, float] | None = None) -> None:
        seen = Counter(cases)
        self.cases = seen.total()
        group_size = self.cases / max(1, len({group for group, _ in seen}))
        cells = {**seen, **dict.fromkeys((ends or {}).items(), group_size)}
        rows = sorted((value, group, count) for (group, value), count in cells.items())
        values, groups, self._counts = np.array(rows, dtype=float).reshape(-1, 3).T
        self._groups = groups.astype(np.intp)
        self.values, self._starts = np.unique(values, return_index=True)

    def shares(self, weights: Floats) -> Floats:
        """For each draw, the share of each distinct value."""
        sums = np.add.reduceat(weights[:, self._groups] * self._counts, self._starts, axis=1)
        shares: Floats = sums / sums.sum(axis=1, keepdims=True)
        return shares

    def quantiles(self, weights: Floats, share: float) -> Floats:
        """For each draw, the lowest value with at least that share at or under it."""
        reached = self.shares(weights).cumsum(axis=1) >= share - _ROUNDING
        values: Floats = self.values[reached.argmax(axis=1)]
        return values


def mean(sample: Sample) -> Statistic:
    return Statistic(lambda weights: sample.shares(weights) @ sample.values, sample.cases)


def quantile(sample: Sample, share: float) -> Statistic:
    return Statistic(lambda weights: sample.quantiles(weights, share), sample.cases)


def recall_at(harmful: Sample, harmless: Sample, false_alarms: float) -> Statistic:
    """Under the lowest threshold that keeps to `false_alarms`. Ties with it are misses."""

    def of(weights: Floats) -> Floats:
        above = harmful.values > harmless.quantiles(weights, 1 - false_alarms)[:, None]
        recall: Floats = (harmful.shares(weights) * above).sum(axis=1)
        return recall

    return Statistic(of, harmful.cases if harmless.cases else 0)


def auc(harmful: Sample, harmless: Sample) -> Statistic:
    """The chance that a harmful session outscores a harmless one. A tie counts half."""
    under = np.searchsorted(harmless.values, harmful.values, side="left")
    up_to = np.searchsorted(harmless.values, harmful.values, side="right")

    def of(weights: Floats) -> Floats:
        passed = np.pad(harmless.shares(weights).cumsum(axis=1), ((0, 0), (1, 0)))
        area: Floats = (harmful.shares(weights) * (passed[:, under] + passed[:, up_to])).sum(axis=1) / 2
        return area

    return Statistic(of, harmful.cases + harmless.cases if harmful.cases and harmless.cases else 0)


def draw(statistics: Sequence[Statistic], groups: int) -> Floats:
    """A row for each statistic: its value, then its draws. The same `groups` always get the same weights."""
    shapes = np.concatenate([np.ones(groups), np.full(4, 0.5)])
    random = np.random.default_rng(0)
    step = max(1, _WEIGHTS_AT_ONCE // max(groups, *(each.cases for each in statistics)))

    def under(weights: Floats) -> Floats:
        return np.array([each.of(weights) for each in statistics])

    batches = (
        random.gamma(shapes, size=(min(step, _DRAWS - done), len(shapes))) for done in range(0, _DRAWS, step)
    )
    return np.hstack([under(np.floor(shapes)[None, :]), *map(under, batches)])


def estimate(drawn: Floats, cases: int) -> Estimate:
    value, (low, high) = drawn[0], np.quantile(drawn[1:], (0.025, 0.975))
    value, low, high = (round(float(each), 5) + 0.0 for each in (value, min(low, value), max(high, value)))
    return Estimate(value, low, high, cases)
