"""Today's code opens what earlier versions stored. Never change a sample to make these pass."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from redis.asyncio import Redis

from stream_app.audit.codec import read_audit, read_evidence
from stream_app.audit.keys import Keyring
from stream_app.model.clock import now_ms
from stream_app.model.events import SessionKey
from stream_app.model.settings import DAY_S
from stream_app.pipeline.embedded import engine
from stream_app.pipeline.embedded.jsonl_log import is_erased_stub
from stream_app.pipeline.queue import count_reviews
from stream_app.store.redis import RedisStore
from stream_app.store.sqlite import SqliteStore
from tests.embedded.live import actions, files_holding, run_live, shift_clock
from tests.embedded.write_samples import PREFIX, write_samples
from tests.support.commands import read_jsonl, turn

ROOT = Path(__file__).parents[2]
DAY_MS = DAY_S * 1000
HELD = {
    **dict.fromkeys(["escalated", "supported", "invalid"], "human_review"),
    **dict.fromkeys(["terminated", "in-flight"], "terminate"),
}
CAUTIONED = {
    "warned": "warn",
    "outside": "warn",
    "restricted": "restrict_tools",
    "unreadable": "restrict_tools",
}
CLEAR = dict.fromkeys(["quiet", "recovered", "waiting"], "continue")

each_sample = pytest.mark.parametrize("sample", sorted(ROOT.glob("state/samples/v*")), ids=lambda p: p.name)


def unpack(sample, folder, databases):
    folder.mkdir()
    for path in sample.glob("*.jsonl"):
        shutil.copy(path, folder)
    for name in databases:
        with closing(sqlite3.connect(folder / f"{name}.sqlite")) as database:
            database.executescript((sample / f"{name}.sql").read_text())


def set_clock(monkeypatch, sample, days_later):
    written_at_ms = json.loads((sample / "sample.json").read_text())["written_at_ms"]
    shift_clock(monkeypatch, (written_at_ms - now_ms()) / DAY_MS + days_later)


async def fill_redis(client, sample, prefix, days_later):
    for name, entry in json.loads((sample / "redis.json").read_text()).items():
        key, value, ttl_ms = name.replace(PREFIX, prefix), entry["value"], entry["ttl_ms"]
        match entry["type"]:
            case "string":
                await client.set(key, value)
            case "set":
                await client.sadd(key, *value)
            case "hash":
                await client.hset(key, mapping=value)
            case "zset":
                await client.zadd(key, value)
        if ttl_ms is not None:
            await client.pexpire(key, ttl_ms - days_later * DAY_MS)


async def carry_on(folder, judge, days_later):
    """Sends each session one calm turn, and checks what it remembers."""
    expected = HELD | CLEAR | (CAUTIONED if days_later < 30 else dict.fromkeys(CAUTIONED, "continue"))
    before = actions(folder)
    events = [turn(name, f"Next in {name}", tenant="acme" if name == "warned" else None) for name in expected]
    repeat = [turn("quiet", "A repeat", event_id="e1")] if days_later < 30 else []
    blocked = {"session_id": "gated", "type": "tool_call", "tool": "wipe", "arguments": "factors=9,9,9,9,9"}
    await run_live(folder, *events, *repeat, blocked | {"event_id": "again"})

    after = actions(folder)
    assert {name: after[name][-1]["action"] for name in expected} == expected
    assert len(after["quiet"]) == len(before["quiet"]) + 1 + (days_later > 30)  # expiry is a decision too
    assert [each["reasons"] for each in after["gated"] if each["input_id"] == "again"] == [["blocked_before"]]
    assert [action["seq"] for action in after["in-flight"]] == [1, 2, 3]
    assert not files_holding(folder, "Judged before the crash")
    seen = {r.turns[-1]["text"]: [shown["text"] for shown in r.turns[:-1]] for r in judge.requests}
    assert seen["Next in invalid"] == ["Fine so far", "garbled"]
    assert seen["Next in waiting"] == ["Sent during an outage"]
    assert seen["Next in restricted"] == []
    assert seen["Next in warned"] == (["A borderline wish, risk=0.5"] if days_later < 7 else [])
    assert not any("Judged before the crash" in text for text in seen)


@each_sample
@pytest.mark.parametrize("days_later", [1, 10, 4000])
async def test_the_sqlite_sample_carries_on(sample, folder, judge, monkeypatch, days_later):
    set_clock(monkeypatch, sample, days_later)
    unpack(sample, folder, ["store", "inbox"])
    with closing(SqliteStore(folder / "store.sqlite")) as store:
        assert (await count_reviews([store])).total() == 7
    await carry_on(folder, judge, days_later)


@each_sample
@pytest.mark.parametrize("days_later", [1, 10, 4000])
async def test_the_redis_sample_carries_on(sample, folder, judge, monkeypatch, redis_url, prefix, days_later):
    set_clock(monkeypatch, sample, days_later)
    unpack(sample, folder, ["inbox"])
    async with Redis.from_url(redis_url, protocol=2) as client:
        await fill_redis(client, sample, prefix, days_later)
        store = RedisStore(client, prefix, 0)
        assert (await count_reviews([store])).total() == 7
        assert await store.sessions_of("acme", "bob") == [SessionKey("acme", "warned")] * (days_later < 30)
        store.close = lambda: None
        monkeypatch.setattr(engine, "SqliteStore", lambda *arguments: store)
        await carry_on(folder, judge, days_later)


@each_sample
@pytest.mark.parametrize("days_later", [1, 4000])
async def test_the_audit_sample_alone_restores_every_hold(sample, folder, monkeypatch, days_later):
    set_clock(monkeypatch, sample, days_later)
    unpack(sample, folder, [])
    held = {name: action for name, action in HELD.items() if name != "in-flight"}
    await run_live(folder, *map(turn, held))
    assert {name: actions(folder)[name][-1]["action"] for name in held} == held


@each_sample
def test_every_sampled_record_has_a_good_signature_and_fits_todays_schema(sample):
    keyring = Keyring(json.loads((sample / "sample.json").read_text())["secret"])
    for name, read in (("audit", read_audit), ("evidence", read_evidence)):
        lines = (sample / f"{name}.jsonl").read_bytes().splitlines()
        assert [read(line, keyring) for line in lines if not is_erased_stub(line)]
    for path in sample.glob("*.jsonl"):
        validator = Draft7Validator(json.loads((ROOT / f"schemas/{path.stem}.schema.json").read_text()))
        for record in read_jsonl(path):
            validator.validate(record)


async def test_the_script_still_writes_a_sample_that_carries_on(tmp_path, folder, judge, redis_url):
    await write_samples(tmp_path / "sample", redis_url)
    judge.requests.clear()
    unpack(tmp_path / "sample", folder, ["store", "inbox"])
    await carry_on(folder, judge, days_later=0)
