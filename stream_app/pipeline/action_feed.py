"""Hands each published action to one reader in the whole deployment, and remembers how far it got."""

from typing import NoReturn, Protocol


class ActionReader(Protocol):
    memo: str  # a short note that is stored with the position, and given back to whoever resumes there

    async def read(self, action: bytes) -> bool:
        """May take any time. Returns whether it did something that a restart should not do again."""


class ActionFeed(Protocol):
    """At least once, and in each session's order. Any method can raise TurnwatchError."""

    async def prepare(self) -> None:
        """The first time ever, stores the present end as the position."""

    async def follow(self, reader: ActionReader) -> NoReturn: ...
