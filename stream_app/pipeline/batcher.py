"""Lets many lanes share one round trip."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NoReturn, TypeVar

from stream_app.model.limits import MIB

T = TypeVar("T")
R = TypeVar("R")

_BATCH_ITEMS = 500
_BATCH_BYTES = 4 * MIB


class Batcher(Generic[T, R]):
    """Runs one flush at a time, in order. A batch is whatever came in during the last, so nothing lingers.

    A flush can answer only its first items, and the rest come again.
    A flush that raises ends `run` and leaves its callers waiting: whoever runs the batcher cancels them.
    """

    def __init__(self, flush: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._flush = flush
        self._waiting: deque[tuple[T, int, asyncio.Future[R]]] = deque()
        self._wake = asyncio.Event()

    def submit(self, item: T, size_bytes: int = 0) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, size_bytes, future))
        self._wake.set()
        return future

    async def run(self) -> NoReturn:
        while True:
            await self._wake.wait()
            batch: list[tuple[T, int, asyncio.Future[R]]] = []
            total_bytes = 0
            while self._waiting and len(batch) < _BATCH_ITEMS and total_bytes < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                total_bytes += batch[-1][1]
            if not self._waiting:
                self._wake.clear()
            results = await self._flush([item for item, _, _ in batch])
            for (_, _, future), result in zip(batch, results, strict=False):
                if not future.cancelled():
                    future.set_result(result)
            if left_over := batch[len(results) :]:
                self._waiting.extendleft(reversed(left_over))
                self._wake.set()
