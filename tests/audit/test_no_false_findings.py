"""What happens to a healthy folder is not damage."""

import asyncio
import codecs
import shutil

import pytest

from stream_app.audit.keys import Keyring
from stream_app.model.errors import OutageError
from stream_app.model.outbound import Topic
from stream_app.model.settings import DAY_S
from stream_app.pipeline.embedded.engine import Mode
from stream_app.pipeline.embedded.jsonl_log import JsonlLog
from tests.audit.runs import SILENT, Lines, check, found, writing
from tests.support.commands import SECRET


async def test_a_clean_run_is_counted(original):
    verification = await check(original)
    totals = verification.totals
    assert verification.findings == []
    assert (totals.decisions, totals.sessions, totals.checkpoints) == (20, 8, 4)
    assert (totals.evidence_present, totals.evidence_erased, totals.uncovered_decisions) == (18, 2, 0)


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"\n",
        lambda data: data.rstrip(),
        lambda data: codecs.BOM_UTF8 + data,
    ],
    ids=["crlf", "blank line", "no last newline", "byte order mark"],
)
@pytest.mark.parametrize("mode", [Mode.FRESH_RUN, Mode.LIVE])
async def test_a_copy_as_editors_save_it_gives_the_same_result(tmp_path, saved, mode):
    async with writing(tmp_path, mode) as writer:
        await writer.turns("aba")
        await writer.erase("b")
    totals = (await check(tmp_path)).totals
    for path in tmp_path.glob("*.jsonl"):
        path.write_bytes(saved(path.read_bytes()))
    verification = await check(tmp_path)
    assert (verification.findings, verification.totals) == ([], totals)


async def test_identical_repeats_count_once(folder):
    for topic in ("audit", "evidence"):
        with Lines(folder, topic) as lines:
            lines[6:6] = lines[3:6]
    verification = await check(folder)
    assert (verification.findings, verification.totals.decisions, verification.totals.repeats) == ([], 20, 3)


@pytest.mark.parametrize("failing", [Topic.EVIDENCE, Topic.AUDIT, Topic.ACTIONS])
async def test_a_crash_during_an_erasure_is_clean_before_and_after_the_restart(tmp_path, failing):
    append = JsonlLog.append

    async def crashing(log, records):
        if any(record.topic is failing for record in records):
            with (tmp_path / f"{failing}.jsonl").open("ab") as file:
                file.write(records[0].value[:100])
            raise OutageError("The disk is full.")
        await append(log, records)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OutageError):
        async with writing(tmp_path, Mode.LIVE) as writer:
            await writer.turns("aba")
            patch.setattr(JsonlLog, "append", crashing)
            await writer.erase("a")
    crashed = await check(tmp_path)
    assert crashed.findings == [] and crashed.totals.uncovered_decisions >= 3

    async with writing(tmp_path, Mode.LIVE):
        pass
    restarted = await check(tmp_path)
    assert (restarted.findings, restarted.totals.decisions, restarted.totals.evidence_erased) == ([], 4, 2)


async def test_a_folder_can_be_checked_while_its_engine_writes(tmp_path):
    async with writing(tmp_path, Mode.LIVE) as writer:
        for _ in range(15):
            checking = asyncio.create_task(asyncio.to_thread(lambda: asyncio.run(found(tmp_path))))
            while not checking.done():
                await writer.turns("abc")
            assert await checking == []


async def test_a_session_that_expired_and_came_back_is_no_fork(tmp_path):
    days = 0.05 / DAY_S
    async with writing(tmp_path, Mode.LIVE, judge=SILENT, session_days=days, text_days=days) as writer:
        for _ in range(2):
            await writer.send(b'{"session_id": "a", "type": "session_end"}')
            await asyncio.sleep(0.15)
    assert [b'"previous":null' in line for line in Lines(tmp_path)[1:3]] == [True, True]
    assert await found(tmp_path) == []


async def test_a_rotated_secret_needs_the_old_one_beside_it(folder):
    rotated = Keyring("the new secret", [SECRET])
    async with writing(folder, Mode.AMEND_RUN, rotated) as writer:
        await writer.turns("abz")
    assert await found(folder, rotated) == []
    for only_one in (Keyring("the new secret"), Keyring(SECRET)):
        (finding,) = (await check(folder, only_one)).findings
        assert finding.kind == "unknown_key" and "TURNWATCH_OTHER_SECRETS" in finding.message


async def test_checking_a_data_folder_leaves_it_as_it_was(tmp_path):
    async with writing(tmp_path / "live", Mode.LIVE) as writer:
        await writer.turns("ab")
    copy = shutil.copytree(tmp_path / "live", tmp_path / "a copy #1?")
    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert await found(copy) == []
    assert {path: path.read_bytes() for path in copy.iterdir()} == before
