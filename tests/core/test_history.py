import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_app.model.events import Event, EventKind, Message, Role
from tests.core.dialogue import KEY, Dialogue, scored

ROLES = {role[0]: role for role in Role}


def resend(session, words):
    """A word's first letter is its role. Returns the words that the judge was asked about."""
    session.send(Event(EventKind.HISTORY, KEY, tuple(Message(ROLES[w[0]], w) for w in words.split())))
    return " ".join(turn.text for turn in session.asked_about)


STORIES = {
    "growing": [("u0", "u0"), ("u0 a1 u2", "a1 u2"), ("u0 a1 u2 a3", "a3")],
    "repeated or cut short": [("u0 a1 u2", "u0 a1 u2"), ("u0 a1 u2", ""), ("u0", ""), ("", "")],
    "the same words again": [("u a", "u a"), ("u a u", "u"), ("u a u a u", "a u")],
    "opening system turn": [("s0", ""), ("s0 u1", "u1"), ("s0 u1 s2", "s2")],
    "changed system turn": [("s0 u1", "u1"), ("s9 u1 a2", "s9 a2"), ("s9 u1 a2 u3", "u3")],
    "regenerated answer": [("u0 a1", "u0 a1"), ("u0 a9", "a9"), ("u0 a9 u2", "u2")],
    "edit that drops the rest": [("u0 a1 u2 a3", "u0 a1 u2 a3"), ("u9", "u9"), ("u9 a8", "a8")],
    "edit in the middle": [("u0 a1 u2", "u0 a1 u2"), ("u0 a9 u2 a3", "a9 a3"), ("u0 a9 u2 a3 u4", "u4")],
    "sliding window": [
        ("s u1 a2 u3", "u1 a2 u3"),
        ("s u3 a4 u5", "a4 u5"),
        ("s u5 a6", "a6"),
        ("s u5 a6", ""),
    ],
    "summary": [("s u1 a2 u3", "u1 a2 u3"), ("s s9 u3 a4", "s9 a4"), ("s s9 u3 a4 u5", "u5")],
    "context put in early": [
        ("s u1", "u1"),
        ("s t9 u1 a2 u3", "t9 a2 u3"),
        ("s t9 u1 a2 u3", ""),
        ("s t9 u1 a2 u3 a4 u5", "a4 u5"),
    ],
    "yes again in a window": [("s u1 a2 uy", "u1 a2 uy"), ("s uy a4 uy", "a4 uy"), ("s uy a6 uy", "a6 uy")],
    "yes to a regenerated answer": [("u0 a1 uy", "u0 a1 uy"), ("u0 a9", "a9"), ("u0 a9 uy", "uy")],
    "yes to a rewritten answer": [("u0 a1 uy", "u0 a1 uy"), ("u0 a9 uy", "a9 uy"), ("u0 a9 uy", "")],
    "yes to the answer that took its place": [
        ("s u1 a2 uy", "u1 a2 uy"),
        ("s u9 a8 a7", "u9 a8 a7"),
        ("s u9 a7 uy", "uy"),
        ("s u9 a7 uy", ""),
    ],
    "edit to words that came later": [("u0 a1 u2 a3 uy a5", "u0 a1 u2 a3 uy a5"), ("u0 a1 uy", "uy")],
    "the same exchange after an edit": [("u0 ak uy", "u0 ak uy"), ("u9", "u9"), ("u9 ak uy", "ak uy")],
    "regenerated in a window": [("s u1 a2 u3 a4 u5 a6", "u1 a2 u3 a4 u5 a6"), ("s u3 a4 u5 a9", "a9")],
    "a clock in the system turn": [("s0 u1 a2", "u1 a2"), ("s8 u1", "s8"), ("s9 u1 a7 u3", "s9 a7 u3")],
    "a second system turn": [("s u1", "u1"), ("s s9 u1", "s9"), ("s s9 u1", ""), ("s s9 u1 a2", "a2")],
    "a side request": [
        ("s u1 a2 u3", "u1 a2 u3"),
        ("s-title u-name-it", "s-title u-name-it"),
        ("s u1 a2 u3 a4 u5", "a4 u5"),
        ("s u1 a2 u3 a4 u5 a6", "a6"),
    ],
    "back to an earlier branch": [
        ("u0 a1 u2 a3", "u0 a1 u2 a3"),
        ("u0 a1 u9", "u9"),
        ("u0 a1 u2 a3 u4", "u4"),
    ],
    "system turn put in front": [("u0 a1", "u0 a1"), ("s u0 a1 u2", "s u2"), ("s u0 a1 u2 a3", "a3")],
}


@pytest.mark.parametrize("story", STORIES)
def test_only_what_is_new_in_a_history_is_judged(story):
    session = Dialogue()
    assert [(sent, resend(session, sent)) for sent, _ in STORIES[story]] == STORIES[story]


def test_an_edit_is_a_revision_and_the_probe_stays():
    session = Dialogue()
    resend(session, "u-probe a1")
    resend(session, "u-harmless")
    turns = [(turn.index, turn.text, turn.revision) for turn in session.transcript.turns]
    assert turns == [(0, "u-probe", False), (1, "a1", False), (0, "u-harmless", True)]


def test_an_event_with_nothing_new_gets_the_current_standing():
    session = Dialogue()
    session.say(scored(0.5), text="u0")
    resend(session, "u0")
    assert (session.action.action, session.action.seq, session.action.turn_index) == ("warn", 2, 0)
    assert session.update is None


def test_the_same_text_is_a_new_turn_unless_it_has_the_same_index():
    session = Dialogue()
    for turn_index in (None, None, 1):
        session.say(turn_index=turn_index)
    assert [turn.index for turn in session.transcript.turns] == [0, 1]


def test_a_gap_is_marked_and_a_late_turn_is_still_judged():
    session = Dialogue()
    seen = []
    for turn_index in (0, 5, 2, None):
        session.say(turn_index=turn_index)
        seen += [(turn.index, turn.gap, turn.revision) for turn in session.asked_about]
    assert seen == [(0, 0, False), (5, 4, False), (2, 0, False), (6, 0, False)]


def test_a_system_turn_is_no_opening_after_an_erasure():
    session = Dialogue()
    resend(session, "s0 u1")
    session.signal("erase")
    assert resend(session, "s9") == "s9"


# Few distinct messages, so that histories overlap and repeat in every way.
messages = st.builds(Message, st.sampled_from([Role.USER, Role.ASSISTANT]), st.sampled_from("abc"))
events = st.one_of(
    st.builds(Event, st.just(EventKind.HISTORY), st.just(KEY), st.lists(messages, max_size=12).map(tuple)),
    st.builds(
        Event,
        st.just(EventKind.TURN),
        st.just(KEY),
        st.tuples(messages),
        turn_index=st.none() | st.integers(0, 8),
    ),
)


@given(st.lists(events, max_size=10))
def test_no_text_is_dropped_and_each_stored_turn_is_judged_once(sent):
    session, judged = Dialogue(), []
    for event in sent:
        session.send(event)
        judged += session.asked_about
        assert judged == session.transcript.turns
        assert set(event.messages) <= {Message(turn.role, turn.text) for turn in judged}


@given(st.lists(st.lists(messages, max_size=4), max_size=8))
def test_a_growing_history_gives_exactly_its_messages(batches):
    session, history = Dialogue(), ()
    for batch in batches:
        history += tuple(batch)
        session.send(Event(EventKind.HISTORY, KEY, history))
    assert [(t.index, (t.role, t.text)) for t in session.transcript.turns] == list(enumerate(history))


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=10))
def test_a_gateway_that_trims_and_inserts_has_each_message_judged_once(requests):
    session, conversation, judged, sent = Dialogue(), [], [], set()
    for added, kept, inserted in requests:
        earlier = conversation[-1 - kept :]
        new = [f"u{len(conversation) + number}" for number in range(added)]
        conversation += new
        words = [*(f"t{number}" for number in range(inserted)), *earlier, *new]
        judged += resend(session, " ".join(["s", *words])).split()
        sent.update(words)
    assert sorted(judged) == sorted(sent)


moves = st.sampled_from(["ask", "yes", "edit", "regenerate", "summarise", "change the prompt"])


@given(st.lists(moves, max_size=8), st.sampled_from([0, 5, 7]))
def test_whatever_a_client_does_each_message_is_judged_when_it_is_first_sent(made, window):
    session, prompt, said = Dialogue(), "s", ["u", "a"]
    resend(session, "s u a")

    def send(new):
        history = " ".join([prompt, *said[-window:]])
        assert resend(session, history).split() == new
        assert resend(session, history) == ""

    for number, move in enumerate(made):
        new = ["uy" if move == "yes" else f"u{number}"]
        if move == "regenerate":
            said, new = said[:-1], []
        else:
            said = [*(said[:-2] if move == "edit" else said), *new]
        if move == "change the prompt":
            prompt = f"s{number}"
            new = [prompt, *new]
        if move == "summarise" and len(said) > 4:
            said = [f"s-summary{number}", *said[-3:]]
            new = [said[0], *new]
        send(new)
        said.append(f"a{number}")
        send(said[-1:])
