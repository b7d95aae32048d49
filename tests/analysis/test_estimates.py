import random

import pytest

from stream_app.analysis.estimates import mean, rate


def test_equal_weights_give_jeffreys_interval():
    found = rate([(True, 1)] * 8 + [(False, 1)] * 2)
    assert (found.value, found.low, found.high) == pytest.approx((0.8, 0.497, 0.956), abs=0.012)


def test_an_outcome_that_was_never_seen_is_not_ruled_out():
    found = rate([(False, 1)] * 100)
    assert (found.low, found.high) == pytest.approx((0, 0.025), abs=0.003)
    assert (rate([]), mean([])) == (None, None)


def test_the_interval_covers_the_true_recall_when_misses_are_seen_only_through_a_small_sample():
    chance, covered, share = random.Random(1), 0, 0.02
    for _ in range(200):
        caught = [chance.random() < 0.7 for _ in range(300)]
        seen = [
            (True, 1) if each else (False, 1 / share) for each in caught if each or chance.random() < share
        ]
        found = rate(seen, possible=[(False, 1 / share)])
        covered += found.low <= 0.7 <= found.high
    assert covered >= 184
