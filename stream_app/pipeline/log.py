"""What the pipeline needs from a log. A log is one partition of every topic, and knows no rules."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple, Protocol

from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic


class Record(NamedTuple):
    topic: Topic
    key: SessionKey | None
    value: bytes
    seq: int = 0  # with the key, names an evidence record for erasure


class Erasure(NamedTuple):
    key: SessionKey
    seqs: range


class Log(Protocol):
    """Any method can raise OutageError."""

    partition: int
    partitions: int

    async def claim(self) -> None:
        """Makes this object the only writer of the audit. What an earlier one adds from now on is void."""

    def start_offset(self, topic: Topic) -> int:
        """Where the audit or evidence began when it was claimed. Retention moves this."""

    def end_offset(self, topic: Topic) -> int:
        """Where the next audit or evidence record goes."""

    def read(self, topic: Topic, from_offset: int) -> AsyncIterator[list[tuple[int, bytes]]]:
        """The audit or evidence up to the claim, as runs of offset and value, without void records."""

    async def append(self, records: Sequence[Record]) -> None:
        """Returns once all are durable. Raises OutOfStepError if someone else has written to the audit."""

    async def erase(self, erasures: Sequence[Erasure]) -> None: ...
