"""What workers and servers follow in the background."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal, NoReturn

import structlog

from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.permanent_file import PermanentFile
from stream_app.pipeline.permanent_log import PermanentLog
from stream_app.pipeline.tasks import Crew

logger = structlog.get_logger()

_RESTART_AFTER_S = 1


def permanent_log(settings: Settings, name: Literal["revocations", "policies"]) -> PermanentLog:
    if not settings.kafka:
        return PermanentFile(settings.data_dir, name)
    # Imported here so that `score` does not wait for the Kafka client to load.
    from stream_app.kafka.connection import Cluster
    from stream_app.kafka.permanent_topic import PermanentTopic

    return PermanentTopic(Cluster.of(settings), name)


@asynccontextmanager
async def running(name: str, work: Callable[[], Awaitable[NoReturn]]) -> AsyncIterator[None]:
    """Starts the work again whenever it fails: none of it may take the gate down."""

    async def again_and_again() -> NoReturn:
        while True:
            try:
                await work()
            except Exception as error:
                cause = str(error) if isinstance(error, TurnwatchError) else type(error).__name__
                logger.error(f"{name}_interrupted", cause=cause)
            await asyncio.sleep(_RESTART_AFTER_S)

    crew = Crew()
    crew.start(again_and_again())
    try:
        yield
    finally:
        await crew.end()
