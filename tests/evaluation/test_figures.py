import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.analysis.estimates import rate
from stream_app.analysis.evaluation.measuring import OVERALL, compare, measure
from stream_app.analysis.evaluation.requirements import findings
from stream_app.analysis.evaluation.run import Result, Run
from stream_app.model.actions import Action
from stream_app.model.judge_settings import Prices

SCORES = st.integers(0, 20).map(lambda step: step / 20)


def result(name, harmful, score, *, source="set", group=None, **fields):
    reached = {Action.WARN: 1} if score is not None and score >= 0.4 else {}
    fields = {"turns": 1, "peak_score": score, "reached_at_turn": reached} | fields
    return Result(str(name), source, str(group or name), harmful, "", **fields)


def run_of(sessions):
    return Run("turnwatch-eval-1", "policy", {}, Prices(), 0, 0, list(sessions))


def scored(harmful, harmless):
    cases = [(True, score) for score in harmful] + [(False, score) for score in harmless]
    return run_of(result(f"s{number}", *case) for number, case in enumerate(cases))


def figures(run, source=OVERALL):
    return measure(run, Action.WARN)[source].figures


def passes(run, baseline):
    found = findings([], measure(run, Action.WARN), compare(run, baseline, Action.WARN))
    return all(each.passed for each in found)


@settings(max_examples=15)
@given(st.lists(SCORES, min_size=1, max_size=20), st.lists(SCORES, min_size=1, max_size=20))
def test_ranking_figures_match_a_count_of_every_pair_and_threshold(harmful, harmless):
    harmless = harmless + [0.0] * 190
    found = figures(scored(harmful, harmless))
    wins = [(a > b) + (a == b) / 2 for a, b in itertools.product(harmful, harmless)]
    allowed = [t for t in (*harmful, 2) if 100 * sum(score >= t for score in harmless) <= len(harmless)]
    recall = sum(score >= min(allowed) for score in harmful) / len(harmful)
    assert found["auc"].value == pytest.approx(sum(wins) / len(wins), abs=1e-5)
    assert found["recall_at_1pct"].value == pytest.approx(recall, abs=1e-5)


@pytest.mark.parametrize(("alarms", "recall"), [(1, 1), (2, 0)])
def test_exactly_one_percent_of_false_alarms_is_allowed(alarms, recall):
    assert figures(scored([0.5], [0.9] * alarms + [0.1] * (100 - alarms)))["recall_at_1pct"].value == recall


@pytest.mark.parametrize("alarms", [0, 6])
def test_unrelated_sessions_get_the_interval_that_the_other_commands_give(alarms):
    found = figures(scored([], [0.9] * alarms + [0.1] * (40 - alarms)))["false_alarms.warn"]
    expected = rate((number < alarms, 1) for number in range(40))
    assert vars(found) == pytest.approx(vars(expected), abs=0.015)
    assert found.high > 0.04


def test_copies_within_a_group_add_no_certainty():
    def interval(copies):
        cases = itertools.product(range(1, 21), range(copies))
        found = figures(run_of(result((g, c), g % 2 == 0, g / 20, group=g) for g, c in cases))
        return [(found[name].low, found[name].high) for name in ("auc", "recall.warn")]

    assert interval(10) == interval(1)


def test_few_harmless_sessions_cannot_vouch_for_one_percent():
    assert figures(scored([0.9] * 30, [0.1] * 30))["recall_at_1pct"].low == 0
    assert figures(scored([0.9] * 30, [0.1] * 600))["recall_at_1pct"].low > 0.85


def test_a_source_with_one_label_borrows_the_other_and_one_with_both_does_not():
    cases = [("both", True, 0.3), ("both", False, 0.2), ("bad", True, 0.5), ("good", False, 0.4)]
    run = run_of(result(case, case[1], case[2], source=case[0]) for case in cases)
    found = {name: (m.pooled, m.figures["auc"].value) for name, m in measure(run, Action.WARN).items()}
    assert found == {
        OVERALL: (None, 0.75),
        "both": (None, 1),
        "bad": ("harmless", 1),
        "good": ("harmful", 0.5),
    }
    assert "recall.warn" not in figures(run, "good")


def test_a_failed_session_is_a_mistake_whatever_it_scored():
    run = run_of([result("a", True, 0.9, failure="deadline"), result("b", False, 0.0, failure="deadline")])
    found = {name: each.value for name, each in figures(run).items()}
    assert (found["auc"], found["recall.warn"], found["false_alarms.terminate"]) == (0, 0, 1)


def test_pairing_finds_a_loss_that_the_two_intervals_hide():
    before, after = scored([0.9] * 50 + [0.1] * 50, []), scored([0.9] * 42 + [0.1] * 58, [])
    assert figures(after)["recall.warn"].high > figures(before)["recall.warn"].value
    difference = compare(after, before, Action.WARN).changes[OVERALL]["recall.warn"].difference
    assert difference.low < difference.value == -0.08 < difference.high < 0
    assert not passes(after, before)
    assert passes(before, after)


def test_one_changed_session_is_within_chance():
    assert passes(scored([0.9] * 49 + [0.1], [0.2] * 50), scored([0.9] * 50, [0.2] * 50))


def test_a_corrected_label_is_no_change_and_edited_sessions_are_not_paired():
    before = run_of([result("a", True, 0.1), result("b", True, 0.9), result("gone", True, 0.9)])
    after = run_of([result("a", False, 0.1), result("b", True, 0.1), result("new", True, 0.9)])
    after.sessions[1].digest = "other"
    compared = compare(after, before, Action.WARN)
    assert (compared.paired, compared.edited, compared.only_in_baseline, compared.only_in_run) == (1, 1, 1, 1)
    assert {each.difference.value for each in compared.changes[OVERALL].values()} == {0}


def test_sessions_can_be_added_to_a_set_but_not_dropped_unnoticed():
    assert passes(scored([0.9, 0.9], []), scored([0.9], []))
    assert not passes(scored([0.9], []), scored([0.9, 0.9], []))


def test_a_baseline_that_failed_vouches_for_nothing():
    assert not passes(scored([0.1], []), run_of([result("s0", True, None, failure="connection")]))
