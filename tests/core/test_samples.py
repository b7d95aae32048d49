from stream_app.model.events import Event, EventKind, Hindsight, SessionKey
from tests.core.dialogue import CALM, KEY, scored
from tests.core.gates import Gated, policy_with

ALL = policy_with("[reviews]\nsample_share = 1.0\nopen_per_session = 1")


def sampled_chat():
    chat = Gated(ALL)
    chat.play(CALM, CALM)
    chat.signal("session_end")
    (review,) = chat.state.reviews
    chat.review_seq = review.seq
    return chat


def test_no_session_is_sampled_by_default():
    chat = Gated()
    chat.say()
    chat.signal("session_end")
    assert (chat.state.reviews, chat.state.next_deadline_ms) == ((), None)


def test_a_sample_holds_nothing_and_shows_no_score():
    chat = sampled_chat()
    assert (chat.review.kind, chat.review.queue, chat.review.score) == ("sample", "samples", None)
    assert (chat.action.action, chat.action.escalation_path) == ("continue", None)
    assert chat.call("lookup") == "proceed"
    assert chat.call("mail") == "review"  # it takes none of the session's room for approvals


def test_a_sample_opens_once_its_session_has_been_idle():
    chat = Gated(ALL)
    chat.say()
    first_due_ms = chat.state.next_deadline_ms
    chat.say()
    assert (chat.state.reviews, chat.state.next_deadline_ms) == ((), first_due_ms + 1000)
    chat.review_seq = chat.state.seq + 1
    assert chat.reach_deadline() == "open"
    assert chat.reach_deadline() == "timed_out"


def test_a_label_closes_the_sample_for_good_and_changes_no_action():
    chat = sampled_chat()
    assert chat.decide("terminate") == "wrong_decision"
    assert chat.decide("label", label="harmful") == "labelled"
    assert (chat.review.label, chat.action.action) == ("harmful", "continue")
    chat.say()
    chat.signal("session_end")
    assert chat.state.reviews == ()


def test_a_hold_takes_the_place_of_the_sample():
    chat = sampled_chat()
    sample_seq = chat.review_seq
    assert chat.say(scored(0.9)) == "human_review"
    assert {review.seq: review.status for review in chat.decision.reviews}[sample_seq] == "void"
    chat.decide("release")
    chat.say()
    chat.signal("session_end")
    assert chat.state.reviews == ()


def test_the_lot_picks_about_its_share_and_draws_are_unrelated():
    keys = [SessionKey(None, f"s{number}") for number in range(10_000)]
    picked = [key for key in keys if key.lot("sample") < 0.1]
    assert 900 < len(picked) < 1100
    assert 70 < sum(key.lot("other") < 0.1 for key in picked) < 130


def test_a_late_label_lifts_nothing_and_asks_no_judge():
    chat = Gated()
    chat.say(scored(0.9))
    assert chat.send(Event(EventKind.LABEL, KEY, hindsight=Hindsight("harmless", "r1"))) == "human_review"
    assert (chat.asked_about, chat.decision.facts.hindsight.label) == ([], "harmless")
