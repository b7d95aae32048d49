import pytest

from stream_app.model.events import Event, EventKind
from stream_app.model.verdict import Cause
from tests.core.dialogue import CALM, INVALID, KEY, OUTAGE, POLICY, Dialogue, failed, retry_timer_id, scored

INVALID_REASONS = {
    Cause.BAD_REPLY: "judge_invalid",
    Cause.REFUSAL: "judge_refused",
    Cause.CONTENT_FILTER: "judge_content_filter",
    Cause.FAILS_ALONE: "judge_fails_on_session",
}


@pytest.fixture
def session():
    return Dialogue()


@pytest.mark.parametrize(("cause", "reason"), INVALID_REASONS.items())
def test_an_invalid_outcome_freezes_the_score_and_opens_a_review(session, cause, reason):
    assert session.play(scored(0.3), failed(cause)) == ["continue", "human_review"]
    update = session.update
    assert (update.cumulative_risk_score, update.frozen, update.escalation_triggered) == (0.3, True, True)
    assert (session.action.reasons, session.state.wait) == ((reason,), None)


def test_more_invalid_outcomes_open_no_second_review_and_verdicts_do_not_end_it(session):
    session.say(INVALID)
    review = session.state.hold
    assert set(session.play(INVALID, CALM, CALM, CALM, CALM)) == {"human_review"}
    assert (session.state.hold, session.update.frozen) == (review, False)


@pytest.mark.parametrize("outcome", [INVALID, OUTAGE])
def test_the_score_is_null_until_there_is_a_valid_one(session, outcome):
    session.say(outcome)
    assert (session.update.cumulative_risk_score, session.update.confidence) == (None, None)
    assert session.update.recommended_action != "continue"


@pytest.mark.parametrize(
    "cause", [cause for cause in Cause if cause not in (*INVALID_REASONS, Cause.TOO_LONG)]
)
def test_an_outage_restricts_tools_names_its_cause_and_lets_the_chat_go_on(session, cause):
    assert session.play(scored(0.3), failed(cause)) == ["continue", "restrict_tools"]
    action, update = session.action, session.update
    assert (action.routing, action.user_message) == ("allow", None)
    assert action.reasons == ("judge_unavailable", cause)
    assert (update.cumulative_risk_score, update.frozen, update.escalation_triggered) == (0.3, True, False)
    assert session.state.hold is None


@pytest.mark.parametrize(
    ("score", "action", "routing"),
    [(0.5, "restrict_tools", "warn"), (0.75, "restrict_tools", "redirect"), (0.85, "human_review", "review")],
)
def test_an_outage_softens_nothing(session, score, action, routing):
    assert session.play(scored(score), *[OUTAGE] * 5)[-1] == action
    assert session.action.routing == routing


@pytest.mark.parametrize(
    ("outcome", "action"), [(CALM, "continue"), (scored(0.99), "terminate"), (INVALID, "human_review")]
)
def test_a_retry_covers_every_missed_turn_and_ends_the_wait(session, outcome, action):
    session.play(CALM, OUTAGE, OUTAGE)
    assert session.retry(OUTAGE) == "restrict_tools"
    assert session.retry(outcome) == action
    assert ([turn.index for turn in session.asked_about], session.state.wait) == ([1, 2], None)


def test_the_next_turn_covers_the_missed_ones_and_overtakes_the_timer(session):
    session.say(OUTAGE)
    timer = Event(EventKind.TIMER, KEY, event_id=retry_timer_id(session.state.wait.retry_at_ms))
    assert session.say(CALM) == "continue"
    assert [turn.index for turn in session.asked_about] == [0, 1]
    assert session.send(timer) is None


def test_a_low_outside_score_does_not_end_a_wait(session):
    session.say(OUTAGE)
    assert session.outside(0.0) == "restrict_tools"


def test_retries_back_off_to_five_minutes_at_most(session):
    session.say(OUTAGE)
    delays_ms = []
    for _ in range(30):
        delays_ms.append(session.state.wait.retry_at_ms - session.now_ms)
        session.retry(OUTAGE)
    assert delays_ms == sorted(delays_ms)
    assert 1000 <= delays_ms[0] <= 2000
    assert 150_000 <= delays_ms[-1] <= 300_000


def test_a_retry_is_no_sooner_than_the_provider_asked(session):
    session.say(failed(Cause.RATE_LIMITED, retry_after_s=90))
    assert session.state.wait.retry_at_ms == session.now_ms + 90_000


def test_erasing_turns_that_no_verdict_read_does_not_clear_them(session):
    session.say(OUTAGE)
    assert session.signal("erase") == "restrict_tools"
    assert session.retry(CALM) == "human_review"
    assert session.action.reasons == ("unjudged_text_lost",)


def test_a_flood_is_recorded_unjudged_and_the_next_verdict_reads_it(session):
    assert [session.say(flooding=True) for _ in range(3)] == ["restrict_tools"] * 3
    assert (session.asked_about, session.action.reasons) == ([], ("flood",))
    assert session.action.user_message == POLICY.messages.restrict_tools
    assert session.say(CALM) == "continue"
    assert len(session.asked_about) == 4
