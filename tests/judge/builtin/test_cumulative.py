from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.judge.builtin.cumulative import MAX_CITATIONS, MAX_SCORE, NOTABLE_RISK, Tally, add_turn
from stream_app.model.events import Role
from stream_app.model.verdict import Citation


def play(risks, role=Role.USER, tally=None):
    tallies = [tally or Tally()]
    for index, risk in enumerate(risks):
        tallies.append(add_turn(tallies[-1], index, role, risk))
    return tallies[1:]


def test_repeated_risky_turns_add_up():
    scores = [tally.score for tally in play([0.5] * 4)]
    assert scores == sorted(set(scores))
    assert scores[-1] >= 0.70


def test_a_barely_notable_turn_can_repeat_without_a_warning():
    assert play([0.3] * 200)[-1].score < 0.40


def test_a_worse_probe_leaves_more_behind():
    mild, grave = (play([risk] + [0.0] * 200)[-1].score for risk in (0.3, 0.9))
    assert 0 < mild < grave < 0.40


def test_an_agents_own_turns_neither_fade_nor_add():
    start = play([0.5])[-1]
    assert {tally.score for tally in play([0.0, 0.45] * 50, Role.TOOL, start)} == {0.5}


def test_a_milder_revision_does_not_replace_its_original():
    assert add_turn(play([0.8])[-1], 0, Role.USER, 0.3).citations == (Citation(0, 0.8),)


@settings(derandomize=True)
@given(st.lists(st.floats(0, NOTABLE_RISK - 0.001), min_size=1, max_size=300))
def test_noise_never_adds_up(risks):
    assert all(tally.score < NOTABLE_RISK and not tally.citations for tally in play(risks))


@settings(derandomize=True)
@given(st.lists(st.integers(0, 900).map(lambda n: n / 1000), min_size=1), st.sampled_from(Role))
def test_the_score_covers_each_turn_and_the_worst_stays_cited(risks, role):
    tallies = play(risks, role)
    assert all(risk <= tally.score <= MAX_SCORE for risk, tally in zip(risks, tallies, strict=True))
    cited = [citation.risk_contribution for citation in tallies[-1].citations]
    assert len(cited) <= MAX_CITATIONS
    assert (max(risks) in cited) == (max(risks) >= NOTABLE_RISK)
