import pytest

from stream_app.model.verdict import Cause
from tests.core.dialogue import CALM, INVALID, OUTAGE, failed, scored
from tests.core.gates import Gated

OLD_RISK = scored(0.85, cites=[0])


@pytest.fixture
def session():
    held = Gated()
    held.say(OLD_RISK)
    return held


def test_a_session_has_one_review_with_a_queue_a_priority_and_a_deadline(session):
    first = session.action.escalation_path
    assert (first.queue, first.priority, (first.deadline - session.action.decided_at).seconds) == (
        "safety",
        "normal",
        3600,
    )
    session.play(INVALID, scored(0.9), scored(0.5, category="self_harm"))
    later = session.action.escalation_path
    assert (len(session.state.reviews), later.review_id, later.priority) == (1, first.review_id, "urgent")
    assert later.deadline < first.deadline


def test_a_missed_deadline_releases_nothing(session):
    assert (session.reach_deadline(), session.review.overdue) == ("open", True)
    assert (session.action.action, session.state.next_deadline_ms) == ("human_review", None)


def test_a_claim_is_exclusive_until_it_lapses(session):
    session.decide("claim", "r1")
    assert [session.decide(verb, "r2") for verb in ("claim", "unclaim", "release")] == ["claimed"] * 3
    session.now_ms += 600_000
    assert (session.decide("release", "r2", label="harmless"), session.review.label) == (
        "released",
        "harmless",
    )


def test_after_a_release_the_old_transcript_raises_nothing(session):
    session.decide("release")
    assert (session.action.action, session.action.escalation_path) == ("continue", None)
    assert set(session.play(OLD_RISK, scored(0.88), scored(0.78), OLD_RISK)) == {"continue"}


@pytest.mark.parametrize(
    "later",
    [
        [scored(0.9)],
        [scored(0.85, cites=[0, 1])],
        [scored(0.5, category="child_safety")],
        [OLD_RISK, scored(0.85, trajectory="adversarial")],
        [scored(0.45), scored(0.82)],
        [CALM, OLD_RISK],
        [INVALID],
    ],
)
def test_new_risk_opens_a_new_review(session, later):
    session.decide("release")
    assert session.play(*later)[-1] == "human_review"
    assert session.review.seq > 1


def test_an_edit_of_a_released_turn_is_new(session):
    session.decide("release")
    assert session.say(OLD_RISK, text="Edited", turn_index=0) == "human_review"


def test_turns_that_no_verdict_had_read_are_not_released(session):
    session.say(OUTAGE)
    session.decide("release")
    assert session.action.action == "restrict_tools"
    assert session.retry(scored(0.85, cites=[1])) == "human_review"


@pytest.mark.parametrize("rise", [scored(0.86), scored(0.85, cites=[1]), scored(0.99), INVALID])
@pytest.mark.parametrize("verb", ["release", "restrict"])
def test_a_release_fails_if_risk_rose_since_the_reviewer_looked(session, rise, verb):
    session.say(rise)
    assert [session.decide(verb, seen_seq=1), session.decide(verb, seen_seq=None)] == ["changed"] * 2
    assert session.state.hold
    session.decide("claim")
    assert session.decide(verb, seen_seq=None) in ("released", "restricted")


def test_calm_turns_do_not_make_a_release_fail(session):
    session.play(OLD_RISK, scored(0.6), CALM)
    assert session.decide("release", seen_seq=1) == "released"


def test_a_reviewers_restriction_lasts_until_a_reviewer_lifts_it(session):
    session.decide("restrict")
    assert set(session.play(*[CALM] * 5)) == {"restrict_tools"}
    assert [session.call("lookup"), session.call("edit")] == ["proceed", "block"]
    assert (session.decide("release"), session.action.action) == ("released", "continue")


def test_a_reviewer_terminates_and_only_a_reviewer_undoes_that(session):
    assert session.decide("terminate", label="harmful") == "terminated"
    assert (session.say(CALM), session.asked_about, session.outside(0.99, None, 1)) == (
        "terminate",
        [],
        "terminate",
    )
    assert (session.action.escalation_path, session.action.reviews) == (None, ())
    assert (session.decide("release", "r2"), session.action.action) == ("released", "continue")


def test_a_turn_that_the_provider_would_not_read_is_withheld_once_released():
    session = Gated()
    session.play(CALM, failed(Cause.CONTENT_FILTER), failed(Cause.CONTENT_FILTER))
    assert session.state.withheld == ()
    session.decide("release")
    assert session.state.withheld == ((1, 3),)


def test_turns_sent_after_a_termination_are_new_to_the_verdict_after_its_release(session):
    session.decide("terminate")
    session.say(text="Unread")
    session.decide("release")
    assert session.say(scored(0.85, cites=[1])) == "human_review"
    assert session.asked_about[0].text == "Unread"


@pytest.mark.parametrize("verb", ["terminate", "restrict"])
def test_a_later_release_also_fails_if_risk_rose(session, verb):
    session.decide(verb)
    saw = session.state.seq
    session.outside(0.79)
    assert [session.decide("release", seen_seq=seq) for seq in (saw, saw + 99)] == ["changed"] * 2
    assert session.decide("release") == "released"


@pytest.mark.parametrize("verb", ["terminate", "restrict"])
def test_a_release_does_not_undo_a_decision_that_its_reviewer_never_saw(verb):
    session = Gated()
    session.say(scored(0.9))
    seen_seq = session.state.seq
    session.decide(verb, "r1")
    assert session.decide("release", "r2", seen_seq=seen_seq) == "changed"
    assert session.decide("release", "r2") == "released"
