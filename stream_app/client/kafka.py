"""Follows the actions topic for a policy engine, without its repeats and stale standings.

Two things would hand an old `continue` to a handler after a `terminate`:

- The topic has them in that order, and a restart or a rebalance came between. So before an action is
  placed, its partition is read again from the time of its decision (see `seen`).
- Both were handled, but neither was committed. So everything before an action is committed before it is
  handled. That commit also fails for a member that has been replaced, which then stops.
"""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError

from stream_app.client.results import Action, Review, Ruling, read
from stream_app.client.seen import Novelty, Seen
from stream_app.kafka.connection import stop_consumer

_CLOCK_ERROR_MS = 300_000


@dataclass(frozen=True)
class Update:
    """What is new in one action. `standing` is None if the session has a later one."""

    tenant: str | None
    session_id: str
    seq: int
    event_id: str
    input_id: str
    standing: Action | None
    ruling: Ruling | None
    reviews: tuple[Review, ...]


class UnreadableActionError(Exception):
    """A record is not an action. It could have been a `terminate`, so it is not passed over unasked."""


def _stop(record: ConsumerRecord) -> NoReturn:
    raise UnreadableActionError(
        f"{record.topic}, partition {record.partition}, offset {record.offset} is not an action. "
        "Give `on_unreadable` to go past it."
    )


async def follow_actions(
    handle: Callable[[Update], object],
    *,
    bootstrap_servers: str | list[str],
    group_id: str,
    prefix: str = "turnwatch",
    on_unreadable: Callable[[ConsumerRecord], object] = _stop,
    **kafka_options: Any,
) -> NoReturn:
    """Calls `handle`, plain or async, for one update at a time, until cancelled or until it raises.

    `kafka_options` go to `AIOKafkaConsumer`: `security_protocol`, `ssl_context`, `sasl_mechanism` and so on.
    """
    topic = f"{prefix}.actions"
    consumer = AIOKafkaConsumer(
        bootstrap_servers=bootstrap_servers,
        group_id=group_id,
        enable_auto_commit=False,
        # A rebalance waits this long for a handler that is at work.
        **{"auto_offset_reset": "earliest", "rebalance_timeout_ms": 300_000} | kafka_options,
    )
    member = _Member(consumer, handle, on_unreadable)
    try:
        await consumer.start()
        if topic not in await consumer.topics():  # subscribing could create it, and wait there for ever
            raise LookupError(f"There is no topic {topic}. Check the prefix and ACLs, or start a worker.")
        consumer.subscribe([topic], listener=member)
        while True:
            await member.take_batch()
    finally:
        member.forget()
        await stop_consumer(consumer)


@dataclass
class _Partition:
    place: TopicPartition
    next_offset: int  # everything before it was handled, here or by an earlier owner
    committed: int
    seen: Seen = field(default_factory=Seen)
    deleted_before_ms: float = 0  # retention may have removed what outranks an action from before then


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        consumer: AIOKafkaConsumer,
        handle: Callable[[Update], object],
        on_unreadable: Callable[[ConsumerRecord], object],
    ) -> None:
        self._consumer, self._handle, self._on_unreadable = consumer, handle, on_unreadable
        self._partitions: dict[TopicPartition, _Partition] = {}
        self._working = asyncio.Lock()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """A partition is set up by its first record."""

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        async with self._working:
            try:
                for partition in self._partitions.values():
                    await self._commit(partition, partition.next_offset)
            finally:
                self.forget()

    def forget(self) -> None:
        for partition in self._partitions.values():
            partition.seen.close()
        self._partitions = {}

    async def take_batch(self) -> None:
        batch = await self._consumer.getmany(timeout_ms=1000, max_records=500)
        owned = self._partitions
        for place, records in batch.items():
            for record in records:
                async with self._working:
                    if owned is not self._partitions:  # a rebalance came between
                        return
                    if place not in owned:
                        owned[place] = _Partition(place, record.offset, record.offset)
                    partition = owned[place]
                    if not await self._take(partition, record):
                        break
                    if record is records[-1] and partition.committed < partition.next_offset:
                        await self._commit(partition, partition.next_offset)
        await asyncio.sleep(0)  # a backlog must not hold up the heartbeat

    async def _take(self, partition: _Partition, record: ConsumerRecord) -> bool:
        """False if the partition is to be read from another offset."""
        action = read(Action, record.value or b"")
        if record.offset >= partition.next_offset:
            if action is None:
                taken = await self._deliver(partition, record, self._on_unreadable, record)
            else:
                taken = await self._place(partition, record, action)
            if not taken:
                return False
            partition.next_offset = record.offset + 1
        if action is not None:
            partition.seen.add(action, record.timestamp)
        return True

    async def _place(self, partition: _Partition, record: ConsumerRecord, action: Action) -> bool:
        decided_ms = min(action.decided_at.timestamp() * 1000, record.timestamp)
        needed_ms = decided_ms - _CLOCK_ERROR_MS
        if needed_ms < partition.seen.since_ms:
            await self._go_back(partition, record, needed_ms - _CLOCK_ERROR_MS)  # not again for each one
            return False
        partition.seen.trim(needed_ms)

        novelty = partition.seen.novelty(action)
        current = novelty is Novelty.CURRENT and (action.held or decided_ms >= partition.deleted_before_ms)
        if novelty is Novelty.REPEAT or not (current or action.ruling or action.reviews):
            return True
        names = action.tenant, action.session_id, action.seq, action.event_id, action.input_id
        update = Update(*names, action if current else None, action.ruling, action.reviews)
        return await self._deliver(partition, record, self._handle, update)

    async def _go_back(self, partition: _Partition, record: ConsumerRecord, since_ms: float) -> None:
        place = partition.place
        found = (await self._consumer.offsets_for_times({place: max(0, int(since_ms))}))[place] or record
        if 0 < found.offset <= (await self._consumer.beginning_offsets([place]))[place]:
            partition.deleted_before_ms = found.timestamp - _CLOCK_ERROR_MS
        partition.seen.since_ms = since_ms
        self._consumer.seek(place, min(found.offset, record.offset))

    async def _deliver(
        self, partition: _Partition, record: ConsumerRecord, handle: Callable[[Any], object], item: object
    ) -> bool:
        if not await self._commit(partition, record.offset):
            self._consumer.seek(partition.place, record.offset)
            return False
        if inspect.isawaitable(outcome := handle(item)):
            await outcome
        return True

    async def _commit(self, partition: _Partition, offset: int) -> bool:
        place = partition.place
        # A replaced member commits as an outsider, which Kafka accepts once the group is empty. That would
        # take the offset back. One beyond the partition's end is left from a log that was lost.
        stored = await self._consumer.committed(place) or 0
        if stored > offset and stored <= (await self._consumer.end_offsets([place]))[place]:
            partition.next_offset = partition.committed = stored
            return False
        try:
            await self._consumer.commit({place: offset})
        except CommitFailedError:  # the group has moved on, and aiokafka joins it again
            return False
        partition.committed = offset
        return True
