"""A short log that is kept for ever, and that every process reads whole: revocations, and policies."""

from collections.abc import Callable
from typing import NoReturn, Protocol

POLL_S = 0.25


class Reader(Protocol):
    clock: Callable[[], float]

    def read(self, record: bytes) -> None:
        """Gets the records in order, and can get them all again. Raises TurnwatchError for a damaged one."""

    def confirm(self, complete_at: float) -> None:
        """Everything that was recorded before this reading of `clock` has been read."""


class PermanentLog(Protocol):
    """Any method can raise TurnwatchError."""

    where: str

    async def append(self, record: bytes) -> None:
        """Takes one line, and returns once it is durable."""

    async def load(self, reader: Reader) -> None:
        """Reads all that is recorded."""

    async def follow(self, reader: Reader) -> NoReturn:
        """Keeps `reader` complete."""
