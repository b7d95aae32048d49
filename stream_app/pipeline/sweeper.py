"""Publishes the retry timers that have come due. Log order settles a race with a real turn."""

import asyncio
import time
from typing import NoReturn

from stream_app.core.plan import retry_timer_id
from stream_app.model.clock import now_ms
from stream_app.model.events import EventKind, SessionKey
from stream_app.pipeline.context import Context
from stream_app.pipeline.inputs import control_record
from stream_app.pipeline.log import Log
from stream_app.store.port import Store

_SWEEP_EVERY_S = 0.5
_MOST_AT_ONCE = 128
_PUBLISH_AGAIN_AFTER_S = 60


class Sweeper:
    def __init__(self, log: Log, store: Store, context: Context) -> None:
        self._log, self._store, self._context = log, store, context
        self._published_at: dict[SessionKey, float] = {}

    def timer_arrived(self, key: SessionKey) -> None:
        self._published_at.pop(key, None)

    async def run(self) -> NoReturn:
        window = 1
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            # Asked even during an outage: this is also how an idle worker notices that the store lost data.
            due = await self._store.due(now_ms(), window)
            if not due or not self._context.judge.is_accepting():
                window = 1
                continue
            # Start with one and widen, so that a judge that has just come back is not stampeded.
            window = min(2 * window, _MOST_AT_ONCE)
            await self._publish(due)

    async def _publish(self, due: list[tuple[SessionKey, int]]) -> None:
        now_s = time.monotonic()
        under_way = {k: at for k, at in self._published_at.items() if now_s - at < _PUBLISH_AGAIN_AFTER_S}
        fresh = [(key, at_ms) for key, at_ms in due if key not in under_way]
        self._published_at = under_way | {key: now_s for key, _ in fresh}
        keyring = self._context.keyring
        await self._log.append(
            [control_record(EventKind.TIMER, key, retry_timer_id(at_ms), keyring) for key, at_ms in fresh]
        )
