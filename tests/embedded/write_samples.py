"""Writes one sample of each stored format into a new folder, from a run with the scripted judge.

python -m tests.embedded.write_samples state/samples/v2 REDIS_URL
"""

import asyncio
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import uuid
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

from redis.asyncio import Redis

from stream_app.audit.keys import Keyring
from stream_app.judge.choose import AbsentJudge
from stream_app.model.clock import now_ms
from stream_app.model.errors import OutageError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.policy import load_policy
from stream_app.model.settings import Settings
from stream_app.pipeline.context import Context
from stream_app.pipeline.embedded.jsonl_log import JsonlLog
from stream_app.pipeline.inputs import control_record
from stream_app.pipeline.ledger import Ledger
from stream_app.store.redis import RedisStore
from stream_app.store.sqlite import SqliteStore
from tests.cli.every_outcome import EVENTS, script
from tests.embedded.live import live_engine, run_live, send
from tests.support.commands import SECRET, turn
from tests.support.scripted_judge import ScriptedJudge

PREFIX = "turnwatch"


async def write_samples(target, redis_url):
    """The environment chooses the judge."""
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        await _run_and_crash(folder)
        for name in ("store", "inbox"):
            with closing(sqlite3.connect(folder / f"{name}.sqlite")) as database:
                (target / f"{name}.sql").write_text("\n".join(database.iterdump()) + "\n")
        async with Redis.from_url(redis_url, protocol=2) as client:
            _write_json(target / "redis.json", await _redis_keys(folder, client))
        for path in folder.glob("*.jsonl"):
            shutil.copyfile(path, target / path.name)
    _write_json(target / "sample.json", {"secret": SECRET, "written_at_ms": now_ms()})


async def _run_and_crash(folder):
    """Leaves a batch reserved but not published, and a signed event accepted but not decided."""

    def erase(session_id):
        key = SessionKey(None, session_id)
        return control_record(EventKind.ERASE, key, "erase-1", Keyring(SECRET)).value.decode()

    reserve = SqliteStore.reserve

    async def reserve_and_fail(store, pending):
        await reserve(store, pending)
        raise OutageError

    await run_live(folder, *EVENTS, erase("restricted"))
    with suppress(OutageError), mock.patch.object(SqliteStore, "reserve", reserve_and_fail):
        async with live_engine(folder) as engine:
            await send(engine, turn("in-flight", "Judged before the crash, risk=0.97"), erase("in-flight"))


async def _redis_keys(folder, client):
    with closing(SqliteStore(folder / "store.sqlite")) as sqlite:
        pending = (await sqlite.claim()).pending
    prefix = f"sample-{uuid.uuid4().hex}"
    store = RedisStore(client, prefix, 0)
    with closing(JsonlLog(folder, print, durable=False)) as log:
        await Ledger.open(log, store, Context.of(Settings(), load_policy(), AbsentJudge(), Keyring(SECRET)))
    await store.reserve(pending)

    dump = {}
    for key in sorted([key async for key in client.scan_iter(f"{prefix}:*", count=10_000)]):
        kind, left_ms = (await client.type(key)).decode(), await client.pttl(key)
        value = await _value(client, key, kind)
        ttl_ms = None if left_ms < 0 else left_ms
        dump[key.decode().replace(prefix, PREFIX)] = {"type": kind, "ttl_ms": ttl_ms, "value": value}
        await client.delete(key)
    return dump


async def _value(client, key, kind):
    match kind:
        case "set":
            return sorted(member.decode() for member in await client.smembers(key))
        case "hash":
            return {name.decode(): value.decode() for name, value in (await client.hgetall(key)).items()}
        case "zset":
            return {name.decode(): int(at) for name, at in await client.zrange(key, 0, -1, withscores=True)}
    return (await client.get(key)).decode()


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=2) + "\n")


if __name__ == "__main__":
    with ScriptedJudge(script) as judge:
        os.environ.update(judge.env)
        asyncio.run(write_samples(Path(sys.argv[1]), sys.argv[2]))
