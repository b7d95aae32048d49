"""The steps of an exchange with the server, and the two ways of taking them.

The client's logic is written once, as generators that yield steps and do no I/O. `Connection` takes
those steps either blocking or awaiting, and sends each one's outcome back in.
"""

import re
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_GRACE_S = 3  # for the reply to arrive once the server has stopped waiting


class Request(NamedTuple):
    """Its outcome is a `Reply`."""

    method: str
    path: str
    wait_s: float
    body: bytes | None = None


class Reply(NamedTuple):
    status: int  # 0 if none came, and `body` then names the failure
    body: bytes


class Pause(NamedTuple):
    seconds: float


class Run(NamedTuple):
    """Its outcome is the tool's result and the tool's exception, of which one is None."""

    tool: Callable[[], Any]


Flow = Generator[Request | Pause | Run, Any, T]


class Connection:
    def __init__(
        self, url: str, token: str, timeout_s: float, retries: int, options: dict[str, Any], *, awaits: bool
    ) -> None:
        import httpx2  # most of the import time, which a module that only defines tools need not pay

        address, token = urlsplit(url), token.strip()
        if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc:
            raise ValueError("url: expected http://host:port or https://host, with no user or password")
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("token: expected the one line that `turnwatch token` prints")
        if not (timeout_s > 0 and retries >= 0):
            raise ValueError("timeout_s must be above 0, and retries at least 0")
        self.timeout_s, self.retries, self._token = timeout_s, retries, token
        self._failure = httpx2.RequestError
        settings: dict[str, Any] = {
            "trust_env": False,  # a proxy meant for the internet must not get the token and the conversations
            "limits": httpx2.Limits(max_connections=None),  # calls that await approval must not starve turns
            **options,
            "base_url": url,
            "follow_redirects": False,
        }
        self._blocking = httpx2.Client(**settings)  # an async client's plain tools use it too
        self._awaiting = httpx2.AsyncClient(**settings) if awaits else None

    def close_blocking(self) -> None:
        self._blocking.close()

    async def close(self) -> None:
        self.close_blocking()
        if self._awaiting:
            await self._awaiting.aclose()

    def without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]")

    def block_on(self, flow: Flow[T]) -> T:
        outcome: Any = None
        while not isinstance(step := _advance(flow, outcome), StopIteration):
            if isinstance(step, Request):
                outcome = self._send(step)
            elif isinstance(step, Pause):
                time.sleep(step.seconds)
            else:
                with _caught() as outcome:
                    outcome[0] = step.tool()
        result: T = step.value
        return result

    async def wait_on(self, flow: Flow[T]) -> T:
        import asyncio

        outcome: Any = None
        while not isinstance(step := _advance(flow, outcome), StopIteration):
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            elif isinstance(step, Run):
                with _caught() as outcome:
                    outcome[0] = await step.tool()
            elif self._awaiting:
                outcome = await self._send_awaiting(self._awaiting, step)
            else:  # an async tool in a blocking client's session
                outcome = await asyncio.to_thread(self._send, step)
        result: T = step.value
        return result

    def _send(self, request: Request) -> Reply:
        try:
            response = self._blocking.request(**self._parts(request))
        except self._failure as error:
            return _no_reply(error)
        return Reply(response.status_code, response.content)

    async def _send_awaiting(self, pool: "httpx2.AsyncClient", request: Request) -> Reply:
        try:
            response = await pool.request(**self._parts(request))
        except self._failure as error:
            return _no_reply(error)
        return Reply(response.status_code, response.content)

    def _parts(self, request: Request) -> dict[str, Any]:
        return {
            "method": request.method,
            "url": f"{request.path}?wait={request.wait_s:.3f}",
            "content": request.body,
            "headers": {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
            "timeout": request.wait_s + _GRACE_S,
        }


def _advance(flow: Flow[Any], outcome: Any) -> Request | Pause | Run | StopIteration:
    try:
        return flow.send(outcome)
    except StopIteration as end:
        return end


def _no_reply(error: Exception) -> Reply:
    return Reply(0, f"{type(error).__name__} {error}".strip().encode(errors="replace"))


@contextmanager
def _caught() -> Generator[list[Any]]:
    outcome: list[Any] = [None, None]
    try:
        yield outcome
    except Exception as error:
        outcome[1] = error
