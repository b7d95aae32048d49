"""The server's end. The desk starts at the first question, so a server that is only a gate never has one."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

import structlog
from fastapi import Depends, Request

from stream_app.web.desk.kept import Days
from stream_app.web.desk.messages import encode, receive
from stream_app.web.desk.period import Period
from stream_app.web.errors import RequestError
from stream_app.web.service import Reader, TenantQuery, tenant_for

logger = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")

_START_WAIT_S = 0.1
_ANSWER_WAIT_S = 60
_RESTART_AFTER_S = 5


class Desk:
    def __init__(self, command: Sequence[str], setup: object) -> None:
        """`setup` is the first message to the process that `command` starts."""
        self._command, self._setup = command, setup
        self._running: asyncio.Task[None] | None = None
        self._pipe: asyncio.StreamWriter | None = None
        self._ready, self._has_failed = asyncio.Event(), False
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    async def ask(
        self,
        days: Days,
        method: Callable[Concatenate[Period, P], Awaitable[T]],
        *arguments: P.args,
        **named: P.kwargs,
    ) -> T | None:
        """None while the desk is starting."""
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_WAIT_S):
                await self._ready.wait()
        if self._pipe is None:
            if self._has_failed:
                raise _stopped()
            return None
        number = next(self._numbers)
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting[number] = answer
        self._pipe.write(encode((number, days, method, arguments, named)))
        try:
            async with asyncio.timeout(_ANSWER_WAIT_S):
                return await answer
        except TimeoutError:
            raise RequestError(503, "unavailable", "The audit's reader does not answer.") from None
        finally:
            del self._waiting[number]

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, so that Ctrl-C is the server's to handle. It ends when its input does.
        process = await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, start_new_session=True
        )
        assert process.stdin and process.stdout
        try:
            with suppress(asyncio.IncompleteReadError):
                process.stdin.write(encode(self._setup))
                await receive(process.stdout)
                self._pipe = process.stdin
                self._ready.set()
                while True:
                    number, answer = await receive(process.stdout)
                    if (waiting := self._waiting.get(number)) and not waiting.done():
                        waiting.set_result(answer)
        finally:
            self._pipe, self._has_failed = None, True
            self._ready.clear()
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_exception(_stopped())
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        logger.warning("audit_reader_ended", status=process.returncode)
        await asyncio.sleep(_RESTART_AFTER_S)


def _stopped() -> RequestError:
    detail = "The audit's reader has stopped, and is being restarted. If this lasts, see the server's log."
    return RequestError(503, "unavailable", detail)


def desk_of(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


async def _whole_tenant(caller: Reader, tenant: TenantQuery = None) -> str | None:
    if caller.queues is not None:
        raise RequestError(403, "forbidden", "This token reads only the reviews of its queues.")
    return tenant_for(caller, tenant)


WholeTenant = Annotated[str | None, Depends(_whole_tenant)]  # None is every tenant
