"""The blocking and the async client. They differ only in how they take the steps of a flow."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from stream_app.client import events
from stream_app.client.events import Names, Sender
from stream_app.client.steps import Connection, Flow

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound=Sender)


def _blocking(flow: Callable[Concatenate[Sender, P], Flow[T]]) -> Callable[Concatenate[Sender, P], T]:
    @wraps(flow)
    def method(session: Sender, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return session.connection.block_on(flow(session, *args, **kwargs))

    return method


def _awaiting(
    flow: Callable[Concatenate[Sender, P], Flow[T]],
) -> Callable[Concatenate[Sender, P], Coroutine[Any, Any, T]]:
    @wraps(flow)
    async def method(session: Sender, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await session.connection.wait_on(flow(session, *args, **kwargs))

    return method


class Session(Sender):
    turn = _blocking(events.turn)
    history = _blocking(events.history)
    tool_call = _blocking(events.tool_call)
    tool_result = _blocking(events.tool_result)
    answer = _blocking(events.answer)
    score = _blocking(events.score)
    end = _blocking(events.end)
    review = _blocking(events.review)


class AsyncSession(Sender):
    turn = _awaiting(events.turn)
    history = _awaiting(events.history)
    tool_call = _awaiting(events.tool_call)
    tool_result = _awaiting(events.tool_result)
    answer = _awaiting(events.answer)
    score = _awaiting(events.score)
    end = _awaiting(events.end)
    review = _awaiting(events.review)


class _Client(Generic[S]):
    _session_type: type[S]

    def __init__(
        self, url: str, token: str, *, timeout_s: float = 35, retries: int = 3, **http_options: Any
    ) -> None:
        """`timeout_s` covers one event with its retries. `http_options`, such as `verify`, go to httpx2."""
        awaits = self._session_type is AsyncSession
        self._connection = Connection(url, token, timeout_s, retries, http_options, awaits=awaits)

    def session(
        self,
        session_id: str,
        *,
        tenant: str | None = None,
        actor_id: str | None = None,
        user_role: Names = None,
    ) -> S:
        """`user_role` is what the registry's `roles` are checked against."""
        # As text, a missing id would put every such user into one session named "None".
        if session_id in (None, ""):
            raise ValueError("session_id: must not be empty")
        return self._session_type(self._connection, str(session_id), tenant, actor_id, user_role)


class Client(_Client[Session]):
    """Share one between threads."""

    _session_type = Session

    def close(self) -> None:
        self._connection.close_blocking()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncSession]):
    """Share one between the tasks of an event loop."""

    _session_type = AsyncSession

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
