"""What the pipeline needs from a store. A store holds one partition, as opaque bytes, and knows no rules."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

import orjson

from stream_app.model.events import SessionKey
from stream_app.model.limits import MIB

LOAD_BYTES = 8 * MIB
MOST_STRIKES = 32  # of one actor

OnAnnouncement = Callable[[bytes, bytes], None]  # gets the session's encoded name too


class Schedule(StrEnum):
    """Kept apart, so that thousands of retries waiting for the judge delay no deadline."""

    RETRIES = "timers"
    DEADLINES = "deadlines"


class Actor(NamedTuple):
    tenant: str | None
    actor_id: str


class StrikeChange(NamedTuple):
    actor_id: str
    at_ms: int | None  # None removes the session's strike
    shadow: bool
    keep_ms: int  # at least


class StoredStrike(NamedTuple):
    session_id: str
    at_ms: int
    shadow: bool


class Change(NamedTuple):
    """One decision's effect on its session. Applying it twice is the same as applying it once."""

    key: SessionKey
    seq: int
    control: bytes
    notes: dict[str, str]  # to set
    text: bytes = b""  # the page that it adds
    drop_text: bool = False
    drop_notes: bool = False
    keep_ms: int | None = None  # None keeps it for good
    keep_text_ms: int | None = None
    retry_at_ms: int | None = None
    deadline_ms: int | None = None
    filings: tuple[tuple[str, str], ...] = ()  # all its shelves and items, which hold no line break
    actor_id: str | None = None
    announcement: bytes = b""  # for servers that wait on the session. It is not stored, and can be missed
    strike: StrikeChange | None = None


class TextChange(NamedTuple):
    key: SessionKey
    seq: int
    text: bytes
    keep_ms: int | None


class Stored(NamedTuple):
    control: bytes
    notes: dict[str, str]
    texts: dict[int, bytes]  # by seq, in order


class Shelf(NamedTuple):
    size: int
    first: list[str]  # its lowest items, in order


class Claim(NamedTuple):
    bookmark: bytes | None
    pending: bytes | None


class Store(Protocol):
    """Any method can raise OutageError.

    `load`, `due` and the writes raise OutOfStepError, and change nothing, if the partition has been claimed
    by someone else or has lost a write since `claim`. Writes are atomic, and must not overlap each other.
    """

    async def claim(self) -> Claim:
        """Makes this object the partition's only writer."""

    async def load(self, keys: Sequence[SessionKey]) -> list[Stored | None]:
        """Stops early, after the session that takes the answer past LOAD_BYTES."""

    async def reserve(self, pending: bytes) -> None:
        """Keeps a batch that is about to be published, for whoever claims the partition next."""

    async def apply(self, changes: Sequence[Change], *, clear_pending: bool) -> None:
        """Strikes are shared by all partitions, so they can be written first, even if the rest then fails.

        Of two changes to one session's strike, the higher `seq` wins in any order.
        """

    async def restore_text(self, changes: Sequence[TextChange]) -> None: ...

    async def set_bookmark(self, bookmark: bytes) -> None: ...

    async def due(self, schedule: Schedule, now_ms: int, limit: int) -> list[tuple[SessionKey, int]]:
        """Sessions whose time has come, with that time, earliest first."""

    # The rest need no claim.

    async def bookmark(self) -> bytes | None: ...

    async def controls(self, keys: Sequence[SessionKey]) -> list[bytes | None]: ...

    async def note(self, key: SessionKey, name: str) -> str | None: ...

    async def texts(self, key: SessionKey, seq: int | None = None) -> dict[int, bytes]:
        """All of a session's pages in order, or only that one."""

    async def notes(self, key: SessionKey) -> dict[str, str]: ...

    async def shelves(self, prefix: str, limit: int) -> dict[str, Shelf]:
        """Those whose name starts with `prefix`, each with at most `limit` items. None is empty."""

    async def sessions_of(self, tenant: str | None, actor_id: str) -> list[SessionKey]: ...

    async def strikes(self, actors: Sequence[Actor]) -> list[list[StoredStrike]]:
        """Each actor's newest MOST_STRIKES, newest first, from every partition."""


def encode_name(tenant: str | None, name: str) -> bytes:
    """A JSON pair, so that no tenant can spell another's name."""
    return orjson.dumps((tenant, name))


def decode_key(name: bytes) -> SessionKey:
    return SessionKey(*orjson.loads(name))
