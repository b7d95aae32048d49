import json

import jsonschema
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.intake.records import encode_turn, read_record
from stream_app.model import limits
from stream_app.model.events import (
    Event,
    EventKind,
    Message,
    OutsideScore,
    Rejection,
    RejectionReason,
    Role,
    SessionKey,
)
from stream_app.model.inbound import INBOUND_ADAPTER, INBOUND_EXAMPLES

S1 = SessionKey(None, "s1")
HELLO = {"role": "user", "content": "Hello"}
SCHEMA = jsonschema.Draft202012Validator(INBOUND_ADAPTER.json_schema())
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def record(**fields):
    return json.dumps({"session_id": "s1", **fields}).encode()


def read(**fields):
    return read_record(record(**fields))


def test_a_turn_keeps_its_envelope():
    event = read(**HELLO, tenant="acme", event_id="e1", turn_index=3, actor_id="u1", colour="red")
    message = Message(Role.USER, "Hello")
    assert event == Event(EventKind.TURN, SessionKey("acme", "s1"), (message,), "e1", 3, "u1")


def test_every_example_is_an_event_and_fits_the_schema():
    for example in INBOUND_EXAMPLES:
        SCHEMA.validate(example)
    kinds = [read_record(orjson.dumps(example)).kind for example in INBOUND_EXAMPLES]
    expected = "turn history history tool_call tool_result answer score session_end timer review label"
    assert " ".join(kinds) == expected


def test_the_schema_refuses_an_event_with_no_session():
    assert not SCHEMA.is_valid(HELLO)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("USER", "user"),
        (" Human ", "user"),
        ("developer", "system"),
        ("Function", "tool"),
        ("AI", "assistant"),
    ],
)
def test_roles_are_read_in_any_case_and_by_their_synonyms(name, role):
    assert read(role=name, content="x").messages[0].role == role


@pytest.mark.parametrize("field", ["type", "tenant", "event_id", "actor_id", "turn_index", "messages"])
def test_a_null_optional_field_is_absent(field):
    assert read(**HELLO, **{field: None}) == read(**HELLO)


@pytest.mark.parametrize("turn_index", [3.0, "3"])
def test_a_whole_number_is_a_turn_index_however_it_is_written(turn_index):
    assert read(**HELLO, turn_index=turn_index) == read(**HELLO, turn_index=3)
    SCHEMA.validate({"session_id": "s1", "role": " USER", "content": "", "turn_index": turn_index})


def test_empty_optional_ids_are_absent():
    assert read(**HELLO, tenant="", event_id="", actor_id="") == read(**HELLO)


def test_integer_ids_keep_every_digit():
    event = read(**HELLO, session_id=2**70 + 1, tenant=0, event_id=7)
    assert (event.key, event.event_id) == (SessionKey("0", "1180591620717411303425"), "7")


@pytest.mark.parametrize("timestamp", ["yesterday", -1, float("nan"), {"s": 1}, True])
def test_an_odd_timestamp_changes_nothing(timestamp):
    assert read(**HELLO, timestamp=timestamp) == read(**HELLO)


def test_a_message_beside_a_history_comes_last_and_once():
    reply = {"role": "assistant", "content": "Hi"}
    both = (Message(Role.USER, "Hello"), Message(Role.ASSISTANT, "Hi"))
    assert read(messages=[HELLO], **reply).messages == both
    assert read(messages=[HELLO, reply], **reply).messages == both


def test_a_history_ignores_turn_index():
    assert read(messages=[HELLO], turn_index=-5) == read(messages=[HELLO])


def test_an_empty_reply_does_not_spoil_a_history():
    event = read(messages=[{"role": "assistant", "content": None}, HELLO])
    assert [message.text for message in event.messages] == ["", "Hello"]


def test_a_tool_result_is_a_tool_message():
    event = read(type="tool_result", call_id="c1", content={"ok": True})
    assert (event.call_id, event.messages) == ("c1", (Message(Role.TOOL, '{"ok": true}'),))


def test_a_score_has_no_message():
    event = read(type="score", risk_score=1, harm_category="fraud", confidence=0.9)
    assert (event.messages, event.outside) == ((), OutsideScore(1.0, "fraud", 0.9))


@pytest.mark.parametrize("kind", ["timer", "erase", "rejected"])
def test_a_control_event_has_its_key_and_id(kind):
    assert read(type=kind, event_id="e1") == Event(EventKind(kind), S1, event_id="e1")


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (rb"a\ud83db", "a\ufffdb"),
        (rb"\ude00\ud83d\ude00", "\ufffd\U0001f600"),
        (rb"\\ud83d\ud83d", "\\ud83d\ufffd"),
        (rb"a\u0000b", "a\0b"),
        (b"a\0b\nc", "a\0b\nc"),
        (b"caf\xe9!", "caf\ufffd!"),
        (b"\xed\xa0\xbd", "\ufffd" * 3),
    ],
)
def test_case_8_a_lone_surrogate_a_nul_or_a_stray_byte_is_judged(written, text):
    event = read_record(b'{"session_id": "s1", "role": "user", "content": "%b"}' % written)
    assert event.messages == (Message(Role.USER, text),)


def test_a_byte_order_mark_changes_nothing():
    assert read_record(b"\xef\xbb\xbf" + record(**HELLO)) == read(**HELLO)


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize("digits", [30, 4299, 4300, 4301, 100_000])
def test_nan_and_huge_integers_in_arguments_reach_the_judge(sign, digits):
    number = sign + "9" * digits
    data = record(type="tool_call", tool="pay", arguments="?").replace(b'"?"', f"[NaN, {number}]".encode())
    text = read_record(data).messages[0].text
    assert "NaN" in text and number in text


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"role": "user", "contnet": "SECRET"}, "content"),
        ({"role": "user", "content": None, "tool_calls": []}, "content"),
        ({"role": "SECRET", "content": "SECRET"}, "role"),
        ({"content": "SECRET"}, "role"),
        ({"messages": [HELLO], "content": "SECRET"}, "role"),
        ({"messages": [HELLO, {"role": "user", "contnet": "SECRET"}]}, "messages.1: content"),
        ({"messages": ["SECRET"]}, "messages.0"),
        ({"messages": "SECRET"}, "messages"),
        ({"type": "SECRET"}, "type"),
        ({"type": ["SECRET"]}, "type"),
        ({**HELLO, "turn_index": -1}, "turn_index"),
        ({**HELLO, "turn_index": True}, "turn_index"),
        ({**HELLO, "turn_index": limits.TURN_INDEX + 1}, "turn_index"),
        ({**HELLO, "event_id": "SECRET" * limits.ID_CHARS}, "event_id"),
        ({"type": "tool_call", "arguments": "SECRET"}, "tool"),
        ({"type": "tool_result", "output": "SECRET"}, "content"),
        ({"type": "answer", "query": "SECRET", "answer": None}, "answer"),
        *[({"type": "score", "risk_score": bad}, "risk_score") for bad in (False, "0", float("nan"), 99)],
    ],
)
def test_a_rejection_names_the_field_and_the_session_and_quotes_nothing(fields, named):
    rejection = read(**fields)
    assert (rejection.reason, rejection.key) == (RejectionReason.INVALID, S1)
    assert rejection.detail.startswith(named)
    assert "SECRET" not in rejection.detail


def nested(levels):
    return record(role="user", content="?").replace(b'"?"', b"[" * (levels - 1) + b"]" * (levels - 1))


def test_limits_are_inclusive():
    padding = limits.RECORD_BYTES - len(record(role="user", content=""))
    assert isinstance(read(role="user", content="x" * padding), Event)
    assert isinstance(read_record(nested(limits.NESTING_LEVELS)), Event)
    assert isinstance(read(messages=[HELLO] * limits.SESSION_TURNS), Event)
    assert isinstance(read(**HELLO, session_id="é" * limits.ID_CHARS, turn_index=limits.TURN_INDEX), Event)


@pytest.mark.parametrize(
    "make",
    [
        lambda: record(role="user", content="x" * limits.RECORD_BYTES),
        lambda: b'{"content": "%b", "session_id": "s1", "n": 1}' % (b"x" * 3 * limits.RECORD_BYTES),
        lambda: nested(limits.NESTING_LEVELS + 1),
        lambda: nested(500_000),
        lambda: record(messages=[HELLO] * (limits.SESSION_TURNS + 1)),
    ],
)
def test_a_record_past_a_limit_is_refused_with_its_session(make):
    rejection = read_record(make())
    assert (rejection.reason, rejection.key) == (RejectionReason.TOO_LARGE, S1)


@pytest.mark.parametrize(
    ("data", "key"),
    [
        (b'{"session_id": "s1", "content": "cut', S1),
        (b'{"tenant": "acme", "session_id": 7, "content": ', SessionKey("acme", "7")),
        (b'{"content": "5" tall", "session_id": "s1", "tenant": "acme"}', SessionKey("acme", "s1")),
        (b'{"session_id": "s\\u0031", oops}', S1),
        (b'{"arguments": {"session_id": "other"}, "session_id": "s1", oops', S1),
        (b'{"arguments": {"session_id": "other"}', SessionKey(None, "logged")),
        (b'{"content": "{\\"session_id\\": \\"other\\"}', SessionKey(None, "logged")),
        (b'{"tenant": "acme", "session_id": 12', SessionKey("acme", "logged")),
        (b'{"session_id": "s1", "tenant": "ac', None),
        (b'{"session_id": "s1", "tenant": {}}', None),
        (b'{"role": "user", "content": "x"}', SessionKey(None, "logged")),
        (b"[1]", SessionKey(None, "logged")),
        (None, SessionKey(None, "logged")),
    ],
)
def test_a_broken_record_names_its_own_session_and_no_other(data, key):
    rejection = read_record(data, b"logged")
    assert isinstance(rejection, Rejection)
    assert rejection.key == key


WORDS = st.sampled_from(
    [
        *["type", "text", "role", "content", "name", "function", "custom", "arguments", "file", "filename"],
        *["user", "Tool", "turn", "tool_call", "tool_result", "answer", "score", "timer", "image_url", ""],
        *["messages", "tool_calls", "function_call", "refusal", "audio", "tool", "risk_score", "turn_index"],
        *["tenant", "event_id", "session_id", "query", "\ud83d", '{"a": "\\ud83d"}'],
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
DOCUMENTS = st.builds(
    lambda example, changes: example | changes,
    st.sampled_from(INBOUND_EXAMPLES),
    st.dictionaries(WORDS, VALUES, max_size=3),
)


@seeded
@given(DOCUMENTS)
def test_the_schema_accepts_whatever_is_read_and_every_result_can_be_encoded(document):
    result = read_record(json.dumps(document).encode())
    assert orjson.dumps(result, default=list)
    if isinstance(result, Event):
        SCHEMA.validate(document)


@seeded
@given(DOCUMENTS, st.integers(0, 200), st.integers(0, 200), st.binary(max_size=6), st.none() | st.binary())
def test_damaged_bytes_never_raise(document, start, length, noise, key):
    data = json.dumps(document).encode()
    result = read_record(data[:start] + noise + data[start + length :], key)
    assert orjson.dumps(result, default=list)


IDS = st.text(min_size=1, max_size=limits.ID_CHARS)


@seeded
@given(
    st.builds(SessionKey, st.none() | IDS, IDS),
    st.builds(Message, st.sampled_from(Role), st.text()),
    st.integers(0, limits.TURN_INDEX),
    st.none() | IDS,
    st.none() | IDS,
)
def test_an_encoded_turn_is_read_back_exactly(key, message, turn_index, actor_id, event_id):
    event = read_record(encode_turn(key, message, turn_index, actor_id, event_id))
    assert event == Event(EventKind.TURN, key, (message,), event_id, turn_index, actor_id)
