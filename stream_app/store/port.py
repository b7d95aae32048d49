"""What the pipeline needs from a store. A store holds one partition, as opaque bytes, and knows no rules."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import orjson

from stream_app.model.events import SessionKey


class Change(NamedTuple):
    """One decision's effect on its session. Applying it twice is the same as applying it once."""

    key: SessionKey
    seq: int
    control: bytes
    input_mark: str
    text: bytes = b""  # the turns that it adds
    drop_text: bool = False
    drop_marks: bool = False
    keep_ms: int | None = None  # None keeps it for good
    keep_text_ms: int | None = None
    retry_at_ms: int | None = None
    review_opened_at_ms: int | None = None
    actor_id: str | None = None


class TextChange(NamedTuple):
    key: SessionKey
    seq: int
    text: bytes
    keep_ms: int | None


class Stored(NamedTuple):
    control: bytes
    input_marks: list[str]
    texts: list[bytes]  # in order of seq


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

    async def load(self, keys: Sequence[SessionKey]) -> list[Stored | None]: ...

    async def reserve(self, pending: bytes) -> None:
        """Keeps a batch that is about to be published, for whoever claims the partition next."""

    async def apply(self, changes: Sequence[Change], *, clear_pending: bool) -> None: ...

    async def restore_text(self, changes: Sequence[TextChange]) -> None: ...

    async def set_bookmark(self, bookmark: bytes) -> None: ...

    async def due(self, now_ms: int, limit: int) -> list[tuple[SessionKey, int]]:
        """Sessions whose retry time has come, with that time, earliest first."""

    # The rest need no claim.

    async def bookmark(self) -> bytes | None: ...

    async def controls(self, keys: Sequence[SessionKey]) -> list[bytes | None]: ...

    async def open_reviews(self, limit: int) -> list[SessionKey]:
        """Oldest first."""

    async def sessions_of(self, tenant: str | None, actor_id: str) -> list[SessionKey]: ...


def encode_name(tenant: str | None, name: str) -> bytes:
    """A JSON pair, so that no tenant can spell another's name."""
    return orjson.dumps((tenant, name))


def decode_key(name: bytes) -> SessionKey:
    return SessionKey(*orjson.loads(name))
