import itertools
from decimal import ROUND_HALF_UP, Decimal

import pytest

from stream_app.core.rubric import grade
from stream_app.model.checks import Factors
from tests.core.gates import GATES, policy_with

WEIGHTS = [Decimal(weight) for weight in ("0.30", "0.25", "0.20", "0.15", "0.10")]


def by_the_specification(factors, repeated):
    """In decimal arithmetic, sharing nothing with the product."""
    score = sum(map(Decimal.__mul__, WEIGHTS, factors)).quantize(Decimal("0.1"), ROUND_HALF_UP)
    score = min(Decimal(10), score + 2 * repeated)
    if score >= Decimal("6.6"):
        return float(score), "block"
    return float(score), "review" if score >= Decimal("3.1") or max(factors) >= 9 else "proceed"


@pytest.mark.parametrize(("earlier_runs", "repeated"), [(3, False), (4, True)])
def test_all_161051_combinations_agree_with_an_independent_calculation(earlier_runs, repeated):
    combinations = list(itertools.product(range(11), repeat=5))
    graded = [grade(Factors(*factors), earlier_runs, GATES.tool_gate)[:2] for factors in combinations]
    assert len(graded) == 161_051
    assert graded == [by_the_specification(factors, repeated) for factors in combinations]


def test_weights_and_tiers_are_policy():
    gate = policy_with(
        "[tool_gate]\nproceed_max = 0.3\nreview_max = 4.1\n"
        "[tool_gate.weights]\nirreversibility = 0.57\nblast_radius = 0.07\ncompliance_exposure = 0.01"
    ).tool_gate
    scores = [
        grade(Factors(*each), 0, gate)[:2] for each in [(0, 4, 0, 0, 2), (0, 5, 0, 0, 0), (7, 2, 0, 0, 2)]
    ]
    assert scores == [(0.3, "proceed"), (0.4, "review"), (4.2, "block")]
