"""Rates and means over weighted sessions, with 95% intervals from a Bayesian bootstrap."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

_DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    sessions: int


def rate(cases: Iterable[tuple[bool, float]], possible: Iterable[tuple[bool, float]] = ()) -> Estimate | None:
    """Each case is an outcome and its weight. With equal weights this gives Jeffreys' interval.

    An outcome that was never seen may still occur, so each gets half a case more. That case has the largest
    weight with which the outcome is among the cases, or among those `possible`.
    """
    cells = Counter(cases)
    if not cells:
        return None
    weights = {*cells, *possible}
    lightest = min(weight for _, weight in cells)
    doubt = [
        ((outcome, max((weight for each, weight in weights if each is outcome), default=lightest)), 0.5)
        for outcome in (False, True)
    ]
    return _estimate(list(cells.items()), doubt)


def mean(cases: Iterable[tuple[int, float]]) -> Estimate | None:
    cells = Counter(cases)
    return _estimate(list(cells.items()), []) if cells else None


def _estimate(
    cells: Sequence[tuple[tuple[float, float], float]], doubt: Sequence[tuple[tuple[float, float], float]]
) -> Estimate:
    values, weights, counts = np.array([(*cell, count) for cell, count in (*sorted(cells), *doubt)]).T
    seen = slice(len(cells))
    value = float(np.average(values[seen], weights=(weights * counts)[seen]))
    drawn = np.random.default_rng(0).gamma(counts, size=(_DRAWS, len(counts))) * weights
    low, high = np.quantile(drawn @ values / drawn.sum(axis=1), (0.025, 0.975))
    value, low, high = (round(float(each), 5) for each in (value, min(low, value), max(high, value)))
    return Estimate(value, low, high, int(counts[seen].sum()))
