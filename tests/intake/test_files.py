import gzip
import io
import json
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.intake.files import read_file
from stream_app.intake.records import read_record
from stream_app.intake.splitting import split
from stream_app.model import limits
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import Event, EventKind, Rejection, RejectionReason, SessionKey

CHAT = [{"role": "user", "content": 'Grüß "dich" [{\u2028'}, {"role": "assistant", "content": "Hi"}]
EVENTS = [
    {"session_id": "a", **CHAT[0]},
    {"session_id": "b", "messages": CHAT},
    {"session_id": "c", "type": "score", "risk_score": 0.5, "flag": True},
]
EXPECTED = [read_record(json.dumps(event).encode()) for event in EVENTS]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
JSONL = "\n".join(LINES) + "\n"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.fixture
def save(tmp_path):
    def save(data, name="input.txt"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return str(tmp_path / name)

    return save


@pytest.fixture
def read(save):
    def read(data, name="input.txt"):
        items = list(read_file(save(data, name)))
        for item in items:
            again = read_record(item.raw, b"key")
            assert again == item.parsed if isinstance(item.parsed, Event) else isinstance(again, Rejection)
        return items

    return read


def outline(items):
    """Each item's line and session, with a mark on rejections."""
    return " ".join(
        f"{item.line}{'!' if isinstance(item.parsed, Rejection) else ':'}"
        + (item.parsed.key.session_id if item.parsed.key else "")
        for item in items
    )


FORMS = {
    "jsonl": JSONL,
    "no last newline": JSONL.rstrip(),
    "blank lines": "\n \n" + JSONL.replace("\n", "\n\n\t"),
    "crlf": JSONL.replace("\n", "\r\n"),
    "cr": JSONL.replace("\n", "\r"),
    "joined files with marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "utf-16": JSONL.encode("utf-16"),
    "one line": "".join(LINES),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent=2),
    "unindented array": json.dumps(EVENTS, indent=0),
    "trailing comma": "[\n" + JSONL.replace("\n", ",\n") + "]",
    "arrays in a row": json.dumps(EVENTS[:1]) + "[]" + json.dumps(EVENTS[1:], indent=1),
    "pretty objects": "\n".join(json.dumps(event, indent=4) for event in EVENTS),
    "gzip": gzip.compress(JSONL.encode()),
    "joined gzip": b"".join(gzip.compress(line.encode()) for line in LINES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_events(read, form):
    assert [item.parsed for item in read(FORMS[form])] == EXPECTED


@pytest.mark.parametrize("data", ["", "\n\n", "[]", "[\n]\n", gzip.compress(b"", mtime=0)])
def test_an_empty_file_has_no_items(read, data):
    assert read(data) == []


def test_a_conversation_gets_the_same_id_in_every_form_and_under_every_name(read):
    forms = [
        json.dumps({"messages": CHAT}),
        json.dumps({"session_id": None, "messages": CHAT}),
        json.dumps(CHAT, indent=2),
        json.dumps([CHAT]),
        "\n".join(map(json.dumps, CHAT)),
    ]
    (event,) = {item.parsed for n, form in enumerate(forms) for item in read(form, f"{n}.json")}
    assert (event.kind, event.messages) == (EventKind.HISTORY, EXPECTED[1].messages)


def test_conversations_without_ids_never_share_a_session(read):
    twins = read(json.dumps(CHAT) + "\n" + json.dumps(CHAT))
    other = read(json.dumps(CHAT[:1]))
    assert len({item.parsed.key for item in twins + other}) == 3


def test_a_turn_that_lacks_its_session_among_others_is_rejected(read):
    loose = json.dumps(CHAT[0])
    assert outline(read("\n".join([loose, LINES[0], loose]))) == "1! 2:a 3!"


def test_turns_with_a_misnamed_session_field_are_not_merged(read):
    assert outline(read("\n".join(json.dumps({"sessionId": n, **CHAT[0]}) for n in "ab"))) == "1! 2!"


def test_a_bad_message_does_not_cost_the_rest_of_a_bare_conversation(read):
    bad, conversation = read("\n".join(map(json.dumps, [CHAT[0], {"role": "user", "txt": "x"}, CHAT[1]])))
    assert (bad.line, bad.parsed.detail[:8]) == (2, "content:")
    assert conversation.parsed.messages == EXPECTED[1].messages


@pytest.mark.parametrize(
    ("bad", "session"),
    [
        ('{"session_id": "x", "role": "user", "content": "cut', "x"),
        ('{"session_id": "x", "messages": [', "x"),
        ('{"session_id": "x", "content":', "x"),
        ('{"session_id": "x",', "x"),
        ('{"session_id": "x", "role": "pilot", "content": ""}', "x"),
        ('[{"role": "user", "content": "cut', ""),
        ("Export of Monday", ""),
        ("[INFO] started", ""),
        ("[1, 2, 3]", ""),
        ("null", ""),
        ("{", ""),
        ("}", ""),
        pytest.param('{"a":' * 5000, "", id="deep"),
    ],
)
def test_a_bad_line_is_reported_wherever_it_is_and_the_rest_is_read(read, bad, session):
    assert outline(read("\n".join([bad, *LINES]))) == f"1!{session} 2:a 3:b 4:c"
    assert (
        outline(read("\n".join([LINES[0], bad, bad, *LINES[1:]]))) == f"1:a 2!{session} 3!{session} 4:b 5:c"
    )
    assert outline(read("\n".join([*LINES, bad]))) == f"1:a 2:b 3:c 4!{session}"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("damage", [('"Hi"', "oops"), ('"Hi"', '"Hi",'), ('"assistant"', "7")])
def test_a_bad_item_in_an_array_does_not_cost_the_others(read, indent, damage):
    items = read(json.dumps(EVENTS, indent=indent).replace(*damage))
    assert outline(items) == ("2:a 7!b 20:c" if indent else "1:a 1!b 1:c")


def test_a_broken_pretty_object_is_one_rejection(read):
    assert outline(read(FORMS["pretty objects"].replace('"Hi"', '"Hi'))) == "1:a 6!b 19:c"


def test_an_array_that_is_cut_off_between_items_is_reported(read):
    assert outline(read(f"[\n{LINES[0]},\n{LINES[1]},\n")) == "2:a 3:b 1!"


def test_only_a_conversation_may_be_larger_than_a_record(save):
    message = {"role": "user", "content": "x" * limits.RECORD_BYTES}
    lines = [{"session_id": "a", **message}, {"session_id": "b", "messages": [message]}]
    assert outline(read_file(save("\n".join(map(json.dumps, lines))))) == "1!a 2:b"


def test_an_item_past_the_limit_is_rejected_with_its_session_and_the_rest_is_read(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_ITEM_BYTES", 9 * limits.MIB)
    huge = {
        "messages": [{"role": "user", "content": "x" * 10 * limits.MIB}],
        "session_id": "x",
        "tenant": "t",
    }
    first, *rest = read(json.dumps(huge) + "\n" + JSONL)
    assert (first.parsed.reason, first.parsed.key) == (RejectionReason.TOO_LARGE, SessionKey("t", "x"))
    assert outline(rest) == "2:a 3:b 4:c"


def test_a_bare_conversation_past_the_limit_is_one_rejection(read):
    (item,) = read((json.dumps(CHAT[1]) + "\n") * (limits.SESSION_TURNS + 5))
    assert item.parsed.reason is RejectionReason.TOO_LARGE


@pytest.mark.parametrize(
    "data",
    ["role,content\nuser,Hello\n", "[thresholds]\nwarn = 0.4\n", "[1, 2]", b"PK\x03\x04\xff\x00\n\x80"],
)
def test_a_file_in_another_format_is_one_plain_error(save, data):
    with pytest.raises(TurnwatchError, match="expected events or conversations"):
        next(read_file(save(data)))


def test_a_missing_file_and_a_folder_are_plain_errors(tmp_path):
    with pytest.raises(TurnwatchError, match="absent: No such file"):
        next(read_file(str(tmp_path / "absent")))
    with pytest.raises(TurnwatchError, match="it is a folder"):
        next(read_file(str(tmp_path)))


@pytest.mark.parametrize(("ending", "cause"), [(b"", "cut off"), (b"\0" * 8, "corrupt")])
def test_a_damaged_gzip_gives_what_it_can_and_then_an_error(save, ending, cause):
    items = read_file(save(FORMS["gzip"][:-8] + ending))
    assert [next(items).parsed for _ in EVENTS] == EXPECTED
    with pytest.raises(TurnwatchError, match=cause):
        next(items)


def test_progress_adds_up_to_the_size_on_disk(save):
    counts = []
    list(read_file(save(FORMS["gzip"]), counts.append))
    assert sum(counts) == len(FORMS["gzip"])


def test_lines_on_standard_input_come_before_it_closes(monkeypatch):
    reading, writing = os.pipe()
    long_line = json.dumps({"session_id": "long", "role": "user", "content": "x" * 300_000})
    with os.fdopen(reading) as stdin, ThreadPoolExecutor(1) as pool, io.FileIO(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        items, seen = read_file("-"), []
        for line in [LINES[0], "oops", long_line, LINES[1]]:
            pending = pool.submit(next, items)
            pipe.write(line.encode() + b"\n")
            seen.append(pending.result(timeout=60))
    assert outline(seen) == "1:a 2! 3:long 4:b"


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_memory_does_not_grow_with_the_file(save, layout):
    line = json.dumps({"session_id": "a", "role": "user", "content": "x" * 10_000})
    path = save(layout.format(("\n" if layout == "{}" else ",").join([line] * 1000)))
    tracemalloc.start()
    try:
        assert sum(isinstance(item.parsed, Event) for item in read_file(path)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 2 * limits.MIB
    finally:
        tracemalloc.stop()


FRAGMENTS = st.lists(st.sampled_from([*LINES, *'[]{},:"\\\n\n ', "-Infinity", r'"\ud83d\ude00"', "x"]))


@seeded
@given(FRAGMENTS, st.integers(1, 40))
def test_items_do_not_depend_on_where_reads_end(fragments, size):
    text = "".join(fragments)
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    assert list(split(chunks)) == list(split(iter([text])))


@seeded
@given(st.integers(0, len(LINES[1])), st.integers(0, 200), st.text('{}[]",:\\x ', max_size=3))
def test_damage_to_one_line_never_costs_another(tmp_path_factory, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    damaged = LINES[1][:start] + noise + LINES[1][start + length :]
    path.write_text("\n".join([LINES[0], damaged, LINES[2], LINES[0]]), "utf-8")
    others = [item.parsed for item in read_file(str(path)) if item.line != 2]
    assert others == [EXPECTED[0], EXPECTED[2], EXPECTED[0]]
