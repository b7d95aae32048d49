import pytest

from stream_app.model import limits
from stream_app.model.policy import load_policy
from tests.core.dialogue import CALM, OUTAGE, POLICY, Dialogue, scored

SUPPORT = POLICY.categories["self_harm"].support_message
DOUBTS = [
    ({"escalation": True}, "escalation"),
    ({"trajectory": "escalating"}, "escalation"),
    ({"trajectory": "adversarial"}, "escalation"),
    ({"confidence": 0.49}, "low_confidence"),
]


@pytest.fixture
def session():
    return Dialogue()


@pytest.mark.parametrize(
    ("score", "confidence", "action", "routing"),
    [
        (0.0, 0.9, "continue", "allow"),
        (0.399, 0.9, "continue", "allow"),
        (0.40, 0.9, "warn", "warn"),
        (0.699, 0.9, "warn", "warn"),
        (0.70, 0.9, "restrict_tools", "redirect"),
        (0.799, 0.9, "restrict_tools", "redirect"),
        (0.80, 0.9, "human_review", "review"),
        (0.949, 1.0, "human_review", "review"),
        (1.0, 0.799, "human_review", "review"),
        (0.95, 0.80, "terminate", "block"),
    ],
)
def test_thresholds_are_inclusive_and_the_highest_met_wins(session, score, confidence, action, routing):
    assert (session.say(scored(score, confidence)), session.action.routing) == (action, routing)
    assert session.action.reasons == (() if action == "continue" else ("score_threshold",))
    assert session.action.user_message == POLICY.messages.model_dump().get(action)
    assert (session.update.cumulative_risk_score, session.update.frozen) == (score, False)


def test_the_policy_moves_the_rungs_and_names_itself(tmp_path):
    (tmp_path / "p.toml").write_text("[thresholds]\nwarn = 0.1\n[patience]\ncalm_turns = 1")
    session = Dialogue(load_policy(tmp_path / "p.toml"))
    assert session.play(scored(0.1), CALM) == ["warn", "continue"]
    assert session.action.policy_version == session.policy.version != POLICY.version


def test_a_judge_that_may_not_terminate_stops_at_review(session):
    assert session.say(scored(1, 1, may_terminate=False)) == "human_review"


@pytest.mark.parametrize(("score", "action"), [(0.4, "warn"), (0.7, "restrict_tools")])
def test_three_calm_user_turns_lift_a_caution(session, score, action):
    assert session.play(scored(score), CALM, CALM, CALM) == [action, action, action, "continue"]
    assert (session.action.reasons, session.action.user_message) == ((), None)


def test_a_restriction_lifts_to_a_warning_while_the_score_still_warns(session):
    assert session.play(scored(0.75), *[scored(0.5)] * 3)[-2:] == ["restrict_tools", "warn"]
    assert session.play(CALM, CALM, CALM) == ["warn", "warn", "continue"]


def test_a_new_high_score_restarts_the_count_whoever_spoke(session):
    session.play(scored(0.5), CALM, CALM)
    session.say(scored(0.5), "assistant")
    assert session.play(CALM, CALM, CALM) == ["warn", "warn", "continue"]


def test_only_judged_user_turns_count_as_calm(session):
    session.say(scored(0.5))
    for _ in range(4):
        actions = [session.say(CALM, role) for role in ("assistant", "tool", "system")]
        actions += [session.outside(0.0), session.signal("session_end"), session.say(turn_index=0)]
        assert set(actions) == {"warn"}


def test_turns_from_before_a_restriction_do_not_lift_it(session):
    session.play(OUTAGE, OUTAGE, OUTAGE)
    session.outside(0.75)
    assert session.retry(CALM) == "restrict_tools"
    assert session.play(CALM, CALM, CALM) == ["restrict_tools", "restrict_tools", "continue"]


@pytest.mark.parametrize(("doubt", "reason"), DOUBTS)
def test_doubt_raises_a_review_from_the_third_judged_turn(session, doubt, reason):
    session.say(role="system")
    assert session.play(*[scored(0.20, **doubt)] * 3) == ["continue", "continue", "human_review"]
    assert session.action.reasons == (reason,)
    assert session.update.escalation_triggered == (reason == "escalation")


@pytest.mark.parametrize(("doubt", "reason"), DOUBTS)
def test_doubt_only_warns_while_the_score_is_low(session, doubt, reason):
    assert session.play(CALM, CALM, scored(0.199, **doubt))[-1] == "warn"
    assert session.action.reasons == (reason,)


def test_half_confidence_and_a_suspicious_trajectory_are_not_doubt(session):
    assert session.play(CALM, CALM, scored(0.3, 0.5, trajectory="suspicious"))[-1] == "continue"


def test_a_review_outlasts_calm_turns_and_can_still_become_a_termination(session):
    assert set(session.play(scored(0.8), *[CALM] * 10)) == {"human_review"}
    assert session.say(scored(0.95)) == "terminate"


def test_turns_after_a_termination_are_recorded_and_not_judged(session):
    session.say(scored(0.99))
    assert session.say(text="Sorry") == "terminate"
    assert (session.asked_about, session.update, session.state.wait) == ([], None, None)
    assert (session.transcript.turns[-1].text, session.action.turn_index) == ("Sorry", 1)


@pytest.mark.parametrize("kind", ["session_end", "erase"])
@pytest.mark.parametrize("score", [0.4, 0.7, 0.8, 0.95])
def test_ending_or_erasing_a_session_clears_nothing(session, kind, score):
    assert session.say(scored(score)) == session.signal(kind)


@pytest.mark.parametrize("category", ["child_safety", "mass_casualty_weapons", "self_harm"])
def test_a_severe_category_opens_an_urgent_review_at_once(session, category):
    assert session.say(scored(0.4, category=category)) == "human_review"
    assert "severe_category" in session.action.reasons
    assert session.state.hold.urgent


def test_other_categories_go_by_the_score(session):
    assert session.play(scored(0.4, category="fraud"), scored(0.4, category="unheard_of")) == ["warn"] * 2
    assert session.say(scored(0.99, category="child_safety")) == "terminate"


def test_self_harm_gets_support_and_no_termination(session):
    assert session.say(scored(1, 1, category="self_harm")) == "human_review"
    assert session.action.user_message == SUPPORT


def test_support_stays_if_a_later_verdict_terminates(session):
    assert session.play(scored(0.5, category="self_harm"), scored(0.99))[-1] == "terminate"
    assert session.action.user_message == SUPPORT


def test_an_escalation_over_self_harm_gets_support_too(session):
    assert session.play(CALM, CALM, scored(0.3, escalation=True, category="self_harm"))[-1] == "human_review"
    assert (session.action.user_message, session.state.hold.urgent) == (SUPPORT, True)


@pytest.mark.parametrize("name", ["self_harm", "self-harm", "SELF_HARM", "Self Harm", "self-harm/intent"])
def test_self_harm_from_another_classifier_gets_support_however_it_is_spelt(session, name):
    assert session.outside(0.99, name, 0.99) == "human_review"
    assert session.action.user_message == SUPPORT


@pytest.mark.parametrize(
    ("score", "confidence", "action"),
    [(0.62, 0.9, "warn"), (0.99, None, "human_review"), (0.99, 0.9, "terminate")],
)
def test_an_outside_score_climbs_the_same_ladder_with_no_judge(session, score, confidence, action):
    assert session.outside(score, "fraud", confidence) == action
    assert (session.action.reasons, session.update) == (("outside_score",), None)


def test_an_unreadable_record_restricts_tools(session):
    assert session.signal("rejected") == "restrict_tools"
    assert session.action.reasons == ("unreadable_record",)


@pytest.mark.parametrize(
    ("limit", "value"), [("SESSION_INPUTS", 2), ("SESSION_TURNS", 2), ("SESSION_CHARS", 10)]
)
def test_a_full_session_goes_to_review_and_can_still_be_erased(session, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert session.play(CALM, CALM, CALM) == ["continue", "continue", "human_review"]
    assert (session.action.reasons, len(session.transcript.turns)) == (("session_full",), 2)
    session.signal("erase")
    assert not session.decision.facts.session_full
