"""How well a policy tells harmful sessions from harmless ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_app.analysis.estimates import Estimate, mean, rate
from stream_app.analysis.population import Weighted
from stream_app.analysis.survey import STEPS, SessionRow


@dataclass(frozen=True)
class Quality:
    recall: Estimate | None
    false_alarms: Estimate | None
    turns_to_detection: Estimate | None  # the mean, over the harmful sessions that were caught


def quality(members: Sequence[Weighted], caught_at_turn: Callable[[SessionRow], int | None]) -> Quality:
    cases = [(member.harmful, caught_at_turn(member.row), member.weight) for member in members]
    possible = {(turn is not None, weight) for _, turn, weight in cases}
    return Quality(
        rate(((turn is not None, weight) for harmful, turn, weight in cases if harmful), possible),
        rate(((turn is not None, weight) for harmful, turn, weight in cases if not harmful), possible),
        mean((turn, weight) for harmful, turn, weight in cases if harmful and turn is not None),
    )


def recorded_quality(members: Sequence[Weighted]) -> Quality:
    return quality(members, lambda row: row.caught_at_turn)


def caught_shares(cases: Iterable[tuple[SessionRow, float]]) -> NDArray[np.float64]:
    """At [t, e], the weighted share that a threshold of t and an `escalation_review` of e steps catch."""
    score, doubt, forced, weight = (
        np.array([(row.score, row.doubt, row.forced, weight) for row, weight in cases], dtype=float)
        .reshape(-1, 4)
        .T
    )
    passing = np.zeros((STEPS + 2, STEPS + 2))
    np.add.at(passing, (_lowest_passing(score), _lowest_passing(doubt)), weight * (1 - forced))
    passed = passing.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
    return np.round(1 - passed / weight.sum(), 12) if len(weight) else passed


def recall_and_false_alarms(members: Sequence[Weighted]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return (
        caught_shares((each.row, each.weight) for each in members if each.harmful),
        caught_shares((each.row, each.weight) for each in members if not each.harmful),
    )


def _lowest_passing(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The first step that is above each score, by the same comparison as the ladder makes."""
    return np.searchsorted(np.arange(STEPS + 1) / STEPS, scores, side="right")
