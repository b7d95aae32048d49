import asyncio
import json
import subprocess
import sys

import pytest

from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.pipeline.embedded.engine import Mode
from stream_app.pipeline.embedded.jsonl_log import JsonlLog, topic_file
from tests.embedded.live import actions, ladder, live_engine, run_live, send
from tests.support.commands import read_jsonl, turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import hang, score_by_marker


def decisions(folder):
    return [record for record in read_jsonl(folder / "audit.jsonl") if record["type"] == "decision"]


def test_each_event_accepted_before_a_kill_is_decided_exactly_once(folder, judge, pytestconfig):
    async def stuck_on_one_session(request):
        return await hang(request) if "stuck" in request.turns[-1]["text"] else score_by_marker(request)

    judge.script = stuck_on_one_session
    names, expected = ["stuck", *"abcdefg"], []
    command = [sys.executable, "-m", "tests.embedded.live", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for _ in range(2):
        with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as process:
            try:
                for number in range(len(expected), len(expected) + 10):
                    expected.append(number)
                    for name in names:
                        print(json.dumps(turn(name, f"{name} {number}")), file=process.stdin, flush=True)
                        assert process.stdout.readline() == "accepted\n"
                    if number == 2:
                        wait_until(lambda: topic_file(folder, Topic.ACTIONS).stat().st_size)
            finally:
                process.kill()
    assert b"stuck" not in topic_file(folder, Topic.ACTIONS).read_bytes()

    judge.script = score_by_marker
    asyncio.run(run_live(folder))
    assert len(decisions(folder)) == len(names) * len(expected)
    evidence = read_jsonl(folder / "evidence.jsonl")
    for name in names:
        assert [(a["seq"] - 1, a["turn_index"]) for a in actions(folder)[name]] == [(n, n) for n in expected]
        texts = {each["seq"]: each["turns"][0]["text"] for each in evidence if each["session_id"] == name}
        assert texts == {number + 1: f"{name} {number}" for number in expected}


@pytest.mark.parametrize("topic", [Topic.EVIDENCE, Topic.AUDIT, Topic.ACTIONS, Topic.RISK_UPDATES])
async def test_a_line_torn_by_a_crash_is_written_again_without_asking_the_judge(
    folder, judge, monkeypatch, topic
):
    append = JsonlLog.append

    async def tear(log, records):
        for record in records:
            if record.topic is topic:
                with topic_file(folder, topic).open("ab") as file:
                    file.write(record.value[:-10])
                raise OutageError("The disk is full.")
            await append(log, [record])

    with pytest.raises(OutageError), monkeypatch.context() as patch:
        async with live_engine(folder) as engine:
            await send(engine, turn("s"))
            patch.setattr(JsonlLog, "append", tear)
            await send(engine, turn("s", "A long one. " * 1000 + "risk=0.99"))

    await run_live(folder, turn("s"))
    assert ladder(folder, "s") == ["continue", "terminate", "terminate"]
    assert [record["seq"] for record in decisions(folder)] == [1, 2, 3]
    assert {each["seq"] for each in read_jsonl(folder / "risk-updates.jsonl")} == {1, 2}
    assert {each["seq"] for each in read_jsonl(folder / "evidence.jsonl")} == {1, 2, 3}
    assert len(judge.requests) == 2


async def test_a_repeated_event_id_is_recognised_after_a_restart(folder):
    for _ in range(2):
        await run_live(folder, turn("s", event_id="e1"))
    assert len(decisions(folder)) == 1


async def test_a_deleted_store_comes_back_from_the_audit_and_the_evidence(folder, judge):
    await run_live(folder, turn("ended", "risk=0.99"), turn("s", "First"))
    (folder / "store.sqlite").write_bytes(b"")
    await run_live(folder, turn("ended"), turn("s", "Second"))
    assert ladder(folder, "ended") == ["terminate", "terminate"]
    assert [shown["text"] for shown in judge.requests[-1].turns] == ["First", "Second"]


@pytest.mark.parametrize("name", ["store.sqlite", "inbox.sqlite"])
@pytest.mark.parametrize("intact_bytes", [0, 4096])
async def test_a_damaged_database_is_a_plain_error_that_names_it(folder, name, intact_bytes):
    await run_live(folder, turn("s"))
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[:intact_bytes].ljust(len(whole), b"?"))
    with pytest.raises(TurnwatchError, match=name):
        await run_live(folder, turn("s"))


async def test_a_live_folder_is_safe_from_a_second_engine_and_from_score(folder):
    async with live_engine(folder) as engine:
        await send(engine, turn("s", "risk=0.99"))
        with pytest.raises(TurnwatchError, match="Another Turnwatch process"):
            await run_live(folder)
    with pytest.raises(TurnwatchError, match="live engine's data"):
        await run_live(folder, mode=Mode.FRESH_RUN)
    assert ladder(folder, "s") == ["terminate"]


async def test_only_its_owner_can_read_a_live_folder(folder):
    async with live_engine(folder) as engine:
        await send(engine, turn("s"))
        paths = [folder, *folder.glob("*.jsonl"), *folder.glob("*.sqlite*")]
        assert {path.stat().st_mode & 0o077 for path in paths} == {0}
