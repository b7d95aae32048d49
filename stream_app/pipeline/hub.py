"""A server's way to the engine: publish an input, wait for its action, and read the store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

import orjson

from stream_app.core.recall import input_note
from stream_app.model.errors import OutageError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.state import SessionState
from stream_app.store.formats import read_control
from stream_app.store.port import Store

_PUBLISH_TIMEOUT_S = 10
_STORE_LAG_S = 1


class Backend(Protocol):
    """Any method can raise OutageError."""

    @property
    def stores(self) -> Sequence[Store]: ...

    def store_of(self, key: SessionKey) -> Store: ...

    async def publish(self, key: SessionKey, value: bytes) -> None:
        """Returns once the input is durable."""

    async def check_ready(self) -> None: ...

    async def catch_up(self) -> None:
        """Returns once every input published so far has been decided."""


class Heard(NamedTuple):
    action: dict[str, Any]
    data: bytes


class Listeners:
    """Hands each action to the requests that wait on its session. Other actions are not even parsed."""

    def __init__(self) -> None:
        self._inboxes: defaultdict[bytes, dict[asyncio.Queue[Heard | None], SessionKey]] = defaultdict(dict)
        self.closed = False

    def hear(self, session_id: bytes, data: bytes) -> None:
        if inboxes := self._inboxes.get(session_id):
            with suppress(orjson.JSONDecodeError, KeyError, TypeError):  # not an action
                action = orjson.loads(data)
                heard, key = Heard(action, data), SessionKey(action["tenant"], action["session_id"])
                for inbox in (inbox for inbox, wanted in inboxes.items() if wanted == key):
                    inbox.put_nowait(heard)

    def close(self) -> None:
        """Ends every wait, undecided."""
        self.closed = True
        for inboxes in self._inboxes.values():
            for inbox in inboxes:
                inbox.put_nowait(None)

    @contextmanager
    def to(self, key: SessionKey) -> Iterator[asyncio.Queue[Heard | None]]:
        inbox: asyncio.Queue[Heard | None] = asyncio.Queue()
        session_id = key.session_id.encode()
        self._inboxes[session_id][inbox] = key
        if self.closed:
            inbox.put_nowait(None)
        try:
            yield inbox
        finally:
            del self._inboxes[session_id][inbox]
            if not self._inboxes[session_id]:
                del self._inboxes[session_id]


async def whole(store: Store) -> Store:
    """While it is being rebuilt, a store would show a session as it once was, or not at all."""
    if await store.bookmark() is None:
        raise OutageError("No worker has brought the store up to date.")
    return store


class Hub:
    def __init__(self, backend: Backend, listeners: Listeners) -> None:
        self.backend, self.listeners = backend, listeners

    async def decide(
        self, key: SessionKey, kind: EventKind, input_id: str, value: bytes, wait_s: float
    ) -> Heard | None:
        """None if there is no decision yet. One will still be made."""
        with self.listeners.to(key) as inbox:
            try:
                async with asyncio.timeout(_PUBLISH_TIMEOUT_S):
                    await self.backend.publish(key, value)
            except TimeoutError:
                raise OutageError("The log did not take the event in time.") from None
            try:
                async with asyncio.timeout(wait_s):
                    while (heard := await inbox.get()) and heard.action.get("input_id") != input_id:
                        pass
            except TimeoutError:
                return None
        if heard:
            await self._until_stored(key, kind, input_id)
        return heard

    async def was_decided(self, key: SessionKey, kind: EventKind, input_id: str) -> bool:
        return await self.backend.store_of(key).note(key, input_note(kind, input_id)) is not None

    async def store_of(self, key: SessionKey) -> Store:
        return await whole(self.backend.store_of(key))

    async def state(self, key: SessionKey) -> SessionState | None:
        (control,) = await (await self.store_of(key)).controls([key])
        return read_control(control).state if control else None

    async def _until_stored(self, key: SessionKey, kind: EventKind, input_id: str) -> None:
        """An action is published just before the store has it, and the caller may read it back at once."""
        with suppress(TimeoutError, OutageError):
            async with asyncio.timeout(_STORE_LAG_S):
                pause_s = 0.001
                while not await self.was_decided(key, kind, input_id):
                    await asyncio.sleep(pause_s)
                    pause_s *= 2
