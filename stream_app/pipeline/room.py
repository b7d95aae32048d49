"""Bounds the work in flight. When it is full the reader pauses, so a backlog restricts no one."""

import asyncio

from stream_app.model.limits import MIB
from stream_app.model.settings import Settings


class Room:
    def __init__(self, max_inputs: int, max_bytes: int) -> None:
        self._max_inputs, self._max_bytes = max_inputs, max_bytes
        self._inputs = 0
        self._bytes = 0
        self.has_space = asyncio.Event()
        self.is_empty = asyncio.Event()
        self._update()

    @classmethod
    def for_inputs(cls, settings: Settings) -> "Room":
        return cls(settings.max_in_flight, settings.max_in_flight_mib * MIB)

    def enter(self, size_bytes: int) -> None:
        self._inputs += 1
        self._bytes += size_bytes
        self._update()

    def leave(self, size_bytes: int) -> None:
        self._inputs -= 1
        self._bytes -= size_bytes
        self._update()

    def _update(self) -> None:
        _set(self.has_space, self._inputs < self._max_inputs and self._bytes < self._max_bytes)
        _set(self.is_empty, self._inputs == 0)


def _set(event: asyncio.Event, value: bool) -> None:
    if value:
        event.set()
    else:
        event.clear()
