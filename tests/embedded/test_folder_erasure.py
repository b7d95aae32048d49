import asyncio
import json

import pytest

from stream_app.audit.keys import Keyring
from stream_app.model.events import EventKind, SessionKey
from stream_app.pipeline.embedded.engine import Mode
from stream_app.pipeline.inputs import control_record
from tests.cli.every_outcome import script
from tests.cli.in_process import Scored, run_turnwatch
from tests.embedded.live import actions, files_holding, ladder, live_engine, run_live, send, shift_clock
from tests.support.commands import SECRET, read_jsonl, turn

PRIVATE = "zebra-striped"
EVENTS = [
    turn("a", f"{PRIVATE} risk=0.75", actor_id="ann", event_id="e1"),
    turn("kept", "Other words, risk=0.5", actor_id="bob"),
    turn("a", f"{PRIVATE} " * 5000),  # spills over many of SQLite's pages
    turn("a", PRIVATE, "robot"),
    turn("b", f"{PRIVATE} risk=0.99", actor_id="ann"),
    turn("b", PRIVATE),
]


@pytest.fixture(autouse=True)
def a_judge_that_quotes_everywhere(judge):
    def quoting(request):
        quote = request.turns[-1]["text"][:40]
        return script(request) | {"notes": quote, "escalation_reason": quote, "detected_patterns": [quote]}

    judge.script = quoting


@pytest.fixture(params=["live", "score --out"])
def filled(request, tmp_path, folder):
    if request.param == "live":
        asyncio.run(run_live(folder, *EVENTS))
        return folder
    return Scored(tmp_path, EVENTS, expect=1).out


def erase(folder, *arguments, expect=0):
    return json.loads(run_turnwatch("erase", *arguments, "--source", folder, "--json", expect=expect).stdout)


@pytest.mark.parametrize("whom", [["a", "b"], ["--actor", "ann"]], ids=["sessions", "actor"])
def test_erasure_leaves_no_byte_of_the_text_and_restrictions_stay(filled, whom):
    assert files_holding(filled, PRIVATE) >= {"evidence.jsonl", "risk-updates.jsonl", "dead-letters.jsonl"}
    audit_before, others_before = (filled / "audit.jsonl").read_bytes(), files_holding(filled, "Other words")

    assert erase(filled, *whom)["erased"] == ["a", "b"]

    assert not files_holding(filled, PRIVATE)
    assert files_holding(filled, "Other words") == others_before
    assert (ladder(filled, "a"), ladder(filled, "b")) == (["restrict_tools"] * 4, ["terminate"] * 3)
    assert all(read_jsonl(path) for path in filled.glob("*.jsonl"))
    assert (filled / "audit.jsonl").read_bytes().startswith(audit_before)
    run_turnwatch("audit", "verify", filled)


def test_a_name_that_matches_nothing_is_reported_and_erases_nothing(filled):
    assert erase(filled, "a", "--tenant", "acme", expect=1) == {
        "erased": [],
        "unknown": ["a"],
        "queued": [],
        "caught_up": True,
    }
    assert erase(filled, "--actor", "nobody", expect=1)["erased"] == []
    assert "evidence.jsonl" in files_holding(filled, PRIVATE)


def test_text_can_be_erased_long_after_its_session_has_expired(filled, monkeypatch):
    shift_clock(monkeypatch, days=400)
    erase(filled, "--actor", "ann")
    assert not files_holding(filled, PRIVATE)


async def test_a_running_engine_holds_no_erased_text_and_nothing_brings_it_back(folder, judge):
    keys = [SessionKey(None, name) for name in "ab"]
    requests = [control_record(EventKind.ERASE, key, "r1", Keyring(SECRET)).value.decode() for key in keys]
    async with live_engine(folder) as engine:
        await send(engine, *EVENTS)
        await send(engine, *requests)
        assert not files_holding(folder, PRIVATE)
        await send(engine, EVENTS[0])
    (folder / "store.sqlite").write_bytes(b"")
    await run_live(folder, EVENTS[0], turn("a", "New words"))
    assert not files_holding(folder, PRIVATE)
    assert [shown["text"] for shown in judge.requests[-1].turns] == ["New words"]
    assert ladder(folder, "a")[-1] == "restrict_tools"


async def test_an_unsigned_erase_event_erases_nothing(folder):
    await run_live(folder, turn("s", PRIVATE), {"session_id": "s", "type": "erase"}, mode=Mode.FRESH_RUN)
    assert "evidence.jsonl" in files_holding(folder, PRIVATE)
    assert actions(folder)["s"][-1]["reasons"] == ["unreadable_record"]
