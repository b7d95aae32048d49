"""Tasks that live and end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn


class Crew:
    """Unlike a TaskGroup, it cancels until every task has really ended, and never loses a cancel itself.

    `wait_for` and `suppress(CancelledError)` in the Redis and Kafka clients can each swallow one.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    async def until_failure(self) -> NoReturn:
        """Raises what the first task to fail raised."""
        raise await asyncio.shield(self._failure)

    async def end(self) -> None:
        interruption = None
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            try:
                await asyncio.wait(self._tasks, timeout=1)
            except asyncio.CancelledError as error:
                interruption = error
        if interruption:
            raise interruption

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (failure := task.exception()) and not self._failure.done():
            self._failure.set_result(failure)
