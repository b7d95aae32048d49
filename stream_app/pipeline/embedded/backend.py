"""A server's backend in its own process, over the data folder."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NoReturn

from stream_app.model.events import SessionKey
from stream_app.pipeline.context import Context
from stream_app.pipeline.embedded.engine import Engine, Mode, open_engine
from stream_app.pipeline.hub import Hub, Listeners
from stream_app.pipeline.tasks import Crew
from stream_app.store.port import Store

_ERASE_EXPIRED_EVERY_S = 6 * 3600


class EmbeddedBackend:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.stores = [engine.store]

    def store_of(self, key: SessionKey) -> Store:
        return self._engine.store

    async def publish(self, key: SessionKey, value: bytes) -> None:
        await self._engine.submit(value)

    async def backlog(self) -> int:
        return self._engine.backlog

    async def catch_up(self) -> None:
        await self._engine.catch_up()

    async def check_ready(self) -> None:
        await self._engine.store.bookmark()


@asynccontextmanager
async def open_embedded_hub(folder: Path, mode: Mode, context: Context) -> AsyncIterator[Hub]:
    listeners, crew = Listeners(), Crew()
    async with open_engine(folder, mode, context.settings, context, listeners.hear) as engine:
        crew.start(_keep_erasing_expired_text(engine))
        try:
            yield Hub(EmbeddedBackend(engine), listeners)
        finally:
            await crew.end()


async def _keep_erasing_expired_text(engine: Engine) -> NoReturn:
    while True:
        await asyncio.sleep(_ERASE_EXPIRED_EVERY_S)
        await engine.erase_expired_text()
