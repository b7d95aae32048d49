import pytest

from tests.core.dialogue import CALM, OUTAGE, scored
from tests.core.gates import GATES, Gated, confident, policy_with, rated

SHADOW = policy_with("shadow = true")


def test_shadow_records_the_whole_ladder_and_enforces_none_of_it():
    session, live = Gated(SHADOW), Gated()
    for outcome in (CALM, scored(0.5), OUTAGE, scored(0.75), scored(0.85), scored(0.99)):
        assert session.say(outcome) == "continue"
        action = session.action
        assert (action.routing, action.user_message, action.escalation_path) == ("allow", None, None)
        assert action.reasons == ("shadow_mode",)
        assert action.shadow.action == live.say(outcome)
        assert session.decision.standing == live.decision.standing
        assert (session.decision.shadow, session.update.shadow) == (True, True)
        assert (live.decision.shadow, live.action.shadow) == (False, None)


def test_turns_after_a_would_be_termination_are_still_judged():
    session = Gated(SHADOW)
    session.play(scored(0.99), scored(0.3))
    assert (session.update.cumulative_risk_score, session.action.shadow.action) == (0.3, "terminate")


@pytest.mark.parametrize(("tool", "check", "would_be"), [("mail", 1, "review"), ("edit", 9, "block")])
def test_every_call_proceeds_and_nobody_is_asked_to_approve(tool, check, would_be):
    session = Gated(SHADOW)
    assert session.call(tool, rated(check), call_id="c1") == "proceed"
    assert (session.ruling.call_id, session.ruling.message, session.ruling.flagged) == ("c1", None, False)
    assert (session.action.shadow.ruling.decision, session.state.reviews) == (would_be, ())


def test_every_answer_is_released_and_nobody_is_asked_to_check_it():
    session = Gated(SHADOW)
    assert session.draft(confident(0.1)) == "release"
    assert (session.action.shadow.ruling.decision, session.state.reviews) == ("flag_for_review", ())


def test_a_review_in_shadow_takes_a_label_and_still_enforces_nothing():
    session = Gated(SHADOW)
    session.say(scored(0.85))
    assert session.decide("terminate", label="harmful") == "terminated"
    assert (session.say(), session.action.shadow.action) == ("continue", "terminate")


@pytest.mark.parametrize(
    ("verb", "action"),
    [("claim", "human_review"), ("terminate", "terminate"), ("restrict", "restrict_tools")],
)
def test_shadow_lifts_nothing_that_only_a_reviewer_may_lift(verb, action):
    session = Gated()
    session.say(scored(0.85))
    session.decide(verb)
    session.policy = SHADOW
    assert session.play(CALM, CALM) == [action, action]
    assert (session.call("edit"), session.action.shadow) == ("block", None)
    session.decide("release")
    assert (session.outside(0.9), session.action.shadow.action) == ("continue", "human_review")


def test_a_would_be_hold_is_enforced_once_shadow_ends_and_then_outlasts_shadow():
    session = Gated(SHADOW)
    session.say(scored(0.85))
    for session.policy in (GATES, SHADOW):
        assert session.say() == "human_review"


def test_a_would_be_hold_does_not_void_an_approval_that_a_gateway_waits_for():
    session = Gated()
    session.call("mail")
    session.policy, approval = SHADOW, session.review_seq
    session.say(scored(0.85))
    assert session.decide("approve", seq=approval) == "approved"
