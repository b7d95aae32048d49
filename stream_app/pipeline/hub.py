"""A server's way to the engine: publish an input, wait for its action, and read the store.

The store announces each action as it applies the decision, so a caller can read it back at once.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, NamedTuple, Protocol

import orjson

from stream_app.core.recall import input_note
from stream_app.model.errors import OutageError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.state import SessionState
from stream_app.store.formats import read_control
from stream_app.store.port import Store, encode_name

_PUBLISH_TIMEOUT_S = 10
_CHECK_IF_FULL_AFTER_S = 1


class SessionFullError(Exception):
    """The input becomes a dead letter, so there is no action to wait for."""


class Backend(Protocol):
    """Any method can raise OutageError."""

    @property
    def stores(self) -> Sequence[Store]: ...

    def store_of(self, key: SessionKey) -> Store: ...

    async def publish(self, key: SessionKey, value: bytes) -> None:
        """Returns once the input is durable."""

    async def check_ready(self) -> None: ...

    async def backlog(self) -> int:
        """Inputs that were published and are not finished with."""

    async def catch_up(self) -> None:
        """Returns once every input published so far has been decided."""


class Heard(NamedTuple):
    action: dict[str, Any]
    data: bytes


class Listeners:
    """Hands each action to the requests that wait on its session. Other actions are not even parsed."""

    def __init__(self) -> None:
        self._inboxes: defaultdict[bytes, set[asyncio.Queue[Heard | None]]] = defaultdict(set)
        self._closed = False

    def hear(self, name: bytes, data: bytes) -> None:
        if inboxes := self._inboxes.get(name):
            heard = Heard(orjson.loads(data), data)
            for inbox in inboxes:
                inbox.put_nowait(heard)

    def close(self) -> None:
        """Ends every wait, undecided."""
        self._closed = True
        for inboxes in self._inboxes.values():
            for inbox in inboxes:
                inbox.put_nowait(None)

    @contextmanager
    def to(self, key: SessionKey) -> Iterator[asyncio.Queue[Heard | None]]:
        inbox: asyncio.Queue[Heard | None] = asyncio.Queue()
        name = encode_name(*key)
        self._inboxes[name].add(inbox)
        if self._closed:
            inbox.put_nowait(None)
        try:
            yield inbox
        finally:
            self._inboxes[name].remove(inbox)
            if not self._inboxes[name]:
                del self._inboxes[name]


async def whole(store: Store) -> Store:
    """While it is being rebuilt, a store would show a session as it once was, or not at all."""
    if await store.bookmark() is None:
        raise OutageError("No worker has brought the store up to date.")
    return store


async def read_states(backend: Backend, keys: Iterable[SessionKey]) -> dict[SessionKey, SessionState]:
    """Of those that exist, with one request to each partition."""
    homes: defaultdict[Store, list[SessionKey]] = defaultdict(list)
    for key in dict.fromkeys(keys):
        homes[backend.store_of(key)].append(key)
    found = await asyncio.gather(*(store.controls(held) for store, held in homes.items()))
    pairs = zip(chain(*homes.values()), chain(*found), strict=True)
    return {key: read_control(control).state for key, control in pairs if control}


async def _action_for(input_id: str, inbox: asyncio.Queue[Heard | None], wait_s: float) -> Heard | None:
    async with asyncio.timeout(wait_s):
        while (heard := await inbox.get()) and heard.action["input_id"] != input_id:
            pass
    return heard


class Hub:
    def __init__(self, backend: Backend, listeners: Listeners) -> None:
        self.backend, self.listeners = backend, listeners

    async def decide(
        self, key: SessionKey, input_id: str, value: bytes, wait_s: float, *, refused_if_full: bool = False
    ) -> Heard | None:
        """None if there is no decision yet. One will still be made."""
        with self.listeners.to(key) as inbox:
            try:
                async with asyncio.timeout(_PUBLISH_TIMEOUT_S):
                    await self.backend.publish(key, value)
            except TimeoutError:
                raise OutageError("The log did not take the event in time.") from None
            first_s = min(wait_s, _CHECK_IF_FULL_AFTER_S) if refused_if_full else wait_s
            with suppress(TimeoutError):
                return await _action_for(input_id, inbox, first_s)
            with suppress(OutageError):
                if refused_if_full and (state := await self.state(key)) and state.is_full:
                    raise SessionFullError
            with suppress(TimeoutError):
                return await _action_for(input_id, inbox, wait_s - first_s)
        return None

    async def was_decided(self, key: SessionKey, kind: EventKind, input_id: str) -> bool:
        return await self.backend.store_of(key).note(key, input_note(kind, input_id)) is not None

    async def store_of(self, key: SessionKey) -> Store:
        return await whole(self.backend.store_of(key))

    async def state(self, key: SessionKey) -> SessionState | None:
        (control,) = await (await self.store_of(key)).controls([key])
        return read_control(control).state if control else None
