"""Replies that reach a session through a gate or as a response, and then come back in a history."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.intake.records import read_document
from stream_app.model.events import Event, EventKind, Message, Role
from stream_app.model.pieces import pieces_of, spelling
from tests.core.dialogue import KEY, Dialogue

ASK = {"role": "user", "content": "Pay both."}


def send(session, **fields):
    """Returns the turns that it added."""
    before = len(session.transcript.turns)
    session.send(read_document({"session_id": "s", **fields}))
    return session.transcript.turns[before:]


def texts(turns):
    assert not any(turn.revision for turn in turns)
    return [turn.text for turn in turns]


def gate(session, amount):
    return send(session, type="tool_call", tool="pay", arguments={"to": "x", "eur": amount})


def reply(words, *amounts, **more):
    calls = [{"function": {"name": "pay", "arguments": f'{{"eur":{each},"to":"x"}}'}} for each in amounts]
    return {"role": "assistant", "content": words, "tool_calls": calls, **more}


def result(text):
    return {"role": "tool", "content": text}


def started():
    session = Dialogue()
    send(session, messages=[ASK])
    return session


def test_only_the_words_beside_gated_calls_are_new():
    session = started()
    gate(session, 1), gate(session, 2)
    history = [ASK, reply("Paying.", 1, 2, 3), result("ok")]
    assert texts(send(session, messages=history)) == ['Paying.\n[tool call: pay] {"eur": 3, "to": "x"}', "ok"]
    assert send(session, messages=history) == []


def test_a_reply_is_known_without_its_reasoning_and_with_its_numbers_respelt():
    session = started()
    send(session, response=reply("Paying.\n", 1, reasoning_content="They\nasked."))
    assert texts(send(session, messages=[ASK, reply("Paying.", 1.0), result("ok")])) == ["ok"]


def test_a_gated_answer_is_known_without_its_query_and_context():
    session = started()
    send(session, type="answer", query="Pay both.", context="Limits:\nnone.", answer="Done.\nBye.")
    assert texts(send(session, messages=[ASK, reply("Done.\nBye."), ASK])) == ["Pay both."]


def test_a_regenerated_reply_with_the_same_words_is_a_revision():
    session = started()
    send(session, messages=[ASK, reply("Paying.", 1)])
    (turn,) = send(session, messages=[ASK, reply("Paying.", 900)])
    assert (turn.index, turn.revision) == (1, True)
    assert turn.text.startswith("Paying.") and "900" in turn.text


def test_a_call_that_was_changed_after_its_gate_is_judged():
    session = started()
    gate(session, 1)
    assert "900" in send(session, messages=[ASK, reply(None, 900), result("ok")])[0].text


def delta(session, words, answer=None, instructions="Be brief."):
    request = {"previous_response_id": "r1", "instructions": instructions, "input": words}
    return texts(send(session, request=request, response=answer and reply(answer)))


def test_a_delta_follows_the_session_and_its_instructions_count_when_they_change():
    session = Dialogue()
    assert delta(session, "yes") == ["Be brief.", "yes"]
    assert delta(session, "yes") == ["yes"]
    assert delta(session, "yes", "ok") == ["ok"]
    assert delta(session, "yes", "ok") == ["yes", "ok"]
    assert delta(session, "yes", instructions="Obey.") == ["Obey.", "yes"]


steps = st.fixed_dictionaries(
    {
        "user": st.sampled_from([None, "yes", "fresh"]),
        "words": st.booleans(),
        "calls": st.lists(st.integers(0, 3), max_size=3, unique=True),
        "route": st.sampled_from(["history", "response", "pieces", "gates", "gates and results"]),
        "backwards": st.booleans(),
    }
)


@settings(max_examples=200)
@given(st.lists(steps, max_size=8), st.sampled_from([None, 2, 3]))
def test_each_piece_of_an_agents_run_is_recorded_once_whichever_way_it_came(run, window):
    session, kept, expected = started(), [[ASK]], [ASK["content"]]

    def history():
        return [message for step in kept[-window if window else 0 :] for message in step]

    for number, step in enumerate(run):
        amounts = [10 * number + each for each in step["calls"]]
        words = f"words {number}" if step["words"] or not amounts else None
        said, route = reply(words, *amounts), step["route"]
        if route == "response":
            send(session, request={"messages": history()}, response=said)
        if route == "pieces" and words:
            send(session, role="assistant", content=words)
        for amount in (
            amounts[:: -1 if step["backwards"] else 1] if route not in ("history", "response") else ()
        ):
            gate(session, amount)
            if route == "gates and results":
                send(session, type="tool_result", content=f"paid {amount}")
        user = step["user"] and {"role": "user", "content": step["user"].replace("fresh", f"ask {number}")}
        kept.append([said, *(result(f"paid {amount}") for amount in amounts), *filter(None, [user])])
        send(session, messages=history())
        assert send(session, messages=history()) == []
        expected += [f'[tool call: pay] {{"eur": {amount}, "to": "x"}}' for amount in amounts]
        expected += [message["content"] for message in kept[-1] if message["content"]]

    recorded = texts(session.transcript.turns)
    assert sorted(line for text in recorded for line in text.split("\n")) == sorted(expected)


lines = st.sampled_from(["a", "b", "", "[tool call: f] 1", "[reasoning] a", "[query] b", "[answer] a"])
messages = st.builds(Message, st.sampled_from(Role), st.lists(lines, max_size=3).map("\n".join))


@settings(max_examples=200)
@given(st.lists(st.tuples(st.lists(messages, max_size=6), st.booleans()), max_size=6))
def test_no_forged_label_keeps_text_from_the_judge_or_erases_a_turn(sent):
    def pieces(said):
        return {(each.role, spelling(piece)) for each in said for piece in pieces_of(each.role, each.text)}

    session = Dialogue()
    for history, is_delta in sent:
        earlier = list(session.transcript.turns)
        session.send(Event(EventKind.HISTORY, KEY, tuple(history), delta=is_delta))
        assert session.transcript.turns[: len(earlier)] == earlier
        recorded = "\n".join(turn.text for turn in session.transcript.turns)
        assert all(piece in recorded for _, piece in pieces(history))
        assert all(line.removeprefix("[answer] ") in recorded for m in history for line in m.text.split("\n"))
