"""The live engine over a folder. As a program, it takes events on standard input and confirms each."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import structlog

from stream_app.audit.keys import Keyring
from stream_app.judge.choose import open_judge
from stream_app.model import clock
from stream_app.model.policy import load_policy
from stream_app.model.settings import DAY_S, Settings
from stream_app.pipeline.context import Context
from stream_app.pipeline.embedded.engine import Mode, open_engine
from tests.support.commands import SECRET, by_session, read_jsonl


@asynccontextmanager
async def live_engine(folder, mode=Mode.LIVE):
    """The environment chooses the judge."""
    settings, policy = Settings(), load_policy()
    judge = open_judge(settings, policy)
    try:
        context = Context.of(settings, policy, judge, Keyring(SECRET))
        async with open_engine(folder, mode, settings, context) as engine:
            yield engine
    finally:
        await judge.close()


async def send(engine, *events):
    """Returns once they are decided."""
    texts = [event if isinstance(event, str) else json.dumps(event) for event in events]
    await asyncio.gather(*(engine.submit(text.encode()) for text in texts))
    await engine.drain()


async def run_live(folder, *events, mode=Mode.LIVE):
    async with live_engine(folder, mode) as engine:
        await send(engine, *events)


def actions(folder):
    return by_session(read_jsonl(folder / "actions.jsonl"))


def ladder(folder, session_id):
    return [action["action"] for action in actions(folder)[session_id]]


def files_holding(folder, text):
    return {path.name for path in folder.iterdir() if text.encode() in path.read_bytes()}


def shift_clock(monkeypatch, days):
    shifted = SimpleNamespace(time_ns=lambda: time.time_ns() + int(days * DAY_S * 1e9))
    monkeypatch.setattr(clock, "time", shifted)


async def _serve(folder):
    async with live_engine(folder) as engine:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            await engine.submit(line)
            print("accepted", flush=True)


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    asyncio.run(_serve(Path(sys.argv[1])))
