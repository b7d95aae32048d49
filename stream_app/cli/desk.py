"""The process in which `serve` reads the audit, so that reading never holds the gate up."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import structlog

from stream_app.audit.keys import Keyring
from stream_app.cli.audit_source import recorded_in
from stream_app.cli.process import run
from stream_app.model.clock import now_ms
from stream_app.model.environment import from_environment
from stream_app.model.errors import TurnwatchError
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.settings import Settings, load_settings
from stream_app.pipeline.tasks import Crew
from stream_app.web.desk.client import Desk
from stream_app.web.desk.kept import Days
from stream_app.web.desk.messages import encode, receive
from stream_app.web.desk.period import Period

logger = structlog.get_logger()

_NICENESS = 5


@asynccontextmanager
async def open_desk(settings: Settings, keyring: Keyring) -> AsyncIterator[Desk]:
    # -P keeps the working directory's files from being imported.
    command = [sys.executable, "-P", "-m", "stream_app.cli.desk"]
    desk = Desk(command, (settings, keyring, from_environment(JudgeSettings).prices))
    try:
        yield desk
    finally:
        await desk.close()


def _send(message: object) -> None:
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(encode(message))


async def _work() -> None:
    questions, crew = asyncio.StreamReader(), Crew()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(questions), sys.stdin
    )
    settings, keyring, prices = await receive(questions)
    source = recorded_in(None if settings.kafka else settings.data_dir, settings)
    periods: dict[Days, Period] = {}

    async def follow(days: Days, period: Period) -> None:
        await period.follow()
        del periods[days]

    async def answer(number: int, days: Days, method: Any, arguments: Any, named: Any) -> None:
        if days not in periods:
            periods[days] = Period(days, source, keyring, prices)
            crew.start(follow(days, periods[days]))
        periods[days].asked_at_ms = now_ms()
        _send((number, await method(periods[days], *arguments, **named)))

    async def listen() -> None:
        _send("ready")
        while True:
            crew.start(answer(*await receive(questions)))

    crew.start(listen())
    try:
        await crew.until_failure()
    except TurnwatchError as error:
        logger.error("audit_reading_stopped", cause=str(error))
    finally:
        await crew.end()


if __name__ == "__main__":
    os.nice(_NICENESS)
    with suppress(asyncio.IncompleteReadError, BrokenPipeError):  # the server has gone
        run(_work(), load_settings(), as_service=True)
