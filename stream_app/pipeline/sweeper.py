"""Publishes the timers that have come due. Log order settles a race with a turn or a reviewer."""

import asyncio
import time
from typing import NoReturn

from stream_app.core.plan import timer_id
from stream_app.model.clock import now_ms
from stream_app.model.events import Event, EventKind, SessionKey
from stream_app.pipeline.context import Context
from stream_app.pipeline.inputs import control_record
from stream_app.pipeline.log import Log
from stream_app.store.port import Schedule, Store

_SWEEP_EVERY_S = 0.5
_MOST_RETRIES = 128
_MOST_DEADLINES = 1000
_PUBLISH_AGAIN_AFTER_S = 60


class Sweeper:
    def __init__(self, log: Log, store: Store, context: Context) -> None:
        self._log, self._store, self._context = log, store, context
        self._published_at: dict[tuple[EventKind, SessionKey], float] = {}

    def decided(self, event: Event) -> None:
        self._published_at.pop((event.kind, event.key), None)

    async def run(self) -> NoReturn:
        window = 1
        while True:
            await asyncio.sleep(_SWEEP_EVERY_S)
            # This is also how an idle worker notices that the store lost data.
            await self._publish(EventKind.DEADLINE, Schedule.DEADLINES, _MOST_DEADLINES)
            retried = self._context.live.current.judge.is_accepting() and await self._publish(
                EventKind.TIMER, Schedule.RETRIES, window
            )
            # Start with one and widen, so that a judge that has just come back is not stampeded.
            window = min(2 * window, _MOST_RETRIES) if retried else 1

    async def _publish(self, kind: EventKind, schedule: Schedule, limit: int) -> bool:
        """True if any were due."""
        if not (due := await self._store.due(schedule, now_ms(), limit)):
            return False
        now_s = time.monotonic()
        under_way = {k: at for k, at in self._published_at.items() if now_s - at < _PUBLISH_AGAIN_AFTER_S}
        fresh = [(key, at_ms) for key, at_ms in due if (kind, key) not in under_way]
        self._published_at = under_way | {(kind, key): now_s for key, _ in fresh}
        keyring = self._context.keyring
        await self._log.append(
            [control_record(kind, key, timer_id(kind, at_ms), keyring) for key, at_ms in fresh]
        )
        return True
