"""The action feed on Kafka: a consumer group in which one member reads everything, and the rest stand by.

With the partitions shared out, each member would see the same outage of the judge and report it.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, NoReturn

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import CommitFailedError
from aiokafka.structs import OffsetAndMetadata

from stream_app.kafka.connection import Cluster, stop_consumer
from stream_app.kafka.topics import create_missing_topics
from stream_app.model.outbound import Topic
from stream_app.pipeline.action_feed import ActionReader
from stream_app.pipeline.tasks import Crew

_STORE_EVERY_S = 5  # while no action needs anything
_FETCH_BYTES = 256 * 1024


class ActionGroup:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster, self._group, self._topic = cluster, cluster.name(name), cluster.name(Topic.ACTIONS)

    async def prepare(self) -> None:
        counts = await create_missing_topics(self.cluster)
        places = [TopicPartition(self._topic, number) for number in range(counts[Topic.ACTIONS])]
        consumer = self._consumer()
        with self.cluster.translated_errors():
            try:
                await consumer.start()
                consumer.assign(places)
                # In this order, so that of two first starts neither skips what the other has begun to serve.
                ends = await consumer.end_offsets(places)
                if all([await consumer.committed(place) is None for place in places]):
                    with suppress(CommitFailedError):  # the other one has already joined the group
                        await consumer.commit(ends)
            finally:
                await stop_consumer(consumer)

    async def follow(self, reader: ActionReader) -> NoReturn:
        consumer = self._consumer()
        member = _Member(self, consumer, reader)
        with self.cluster.translated_errors():
            try:
                consumer.subscribe([self._topic], listener=member)
                await consumer.start()
                await member.crew.until_failure()
            finally:
                try:
                    await member.leave()
                finally:
                    await stop_consumer(consumer)

    async def stored(self) -> dict[TopicPartition, OffsetAndMetadata]:
        async with self.cluster.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(self._group)
        return {place: stored for place, stored in offsets.items() if stored.offset >= 0}

    def _consumer(self) -> AIOKafkaConsumer:
        timeout_ms = int(self.cluster.settings.group_timeout_s * 1000)
        return AIOKafkaConsumer(
            **self.cluster.client_options,
            group_id=self._group,
            partition_assignment_strategy=[_AllToOne],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=timeout_ms,
            heartbeat_interval_ms=timeout_ms // 10,
            max_poll_interval_ms=2**31 - 1,  # the reader may wait for days
            # Few, large fetches: this shares a process with the gate.
            fetch_min_bytes=_FETCH_BYTES,
            fetch_max_wait_ms=200,
            max_partition_fetch_bytes=_FETCH_BYTES,
        )


class _AllToOne(RoundRobinPartitionAssignor):  # type: ignore[misc]
    name = "turnwatch-all-to-one"

    @classmethod
    def assign(cls, cluster: Any, members: dict[str, Any]) -> dict[str, Any]:
        chosen = min(members)
        nothing = dict.fromkeys(members, ConsumerProtocolMemberAssignment(cls.version, [], b""))
        return nothing | dict(super().assign(cluster, {chosen: members[chosen]}))


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, group: ActionGroup, consumer: AIOKafkaConsumer, reader: ActionReader) -> None:
        self._group, self._consumer, self._reader = group, consumer, reader
        self._reading = asyncio.Lock()
        self._leaving = False
        self.crew = Crew()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        if assigned and not self._leaving:
            self.crew.start(self._read(assigned))

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._stop_reading()

    async def leave(self) -> None:
        self._leaving = True
        await self._stop_reading()

    async def _stop_reading(self) -> None:
        """Gives the action in hand a moment to finish, so that the next member does not repeat it."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5), self._reading:
                    await self.crew.end()
        finally:
            await self.crew.end()

    async def _read(self, places: set[TopicPartition]) -> NoReturn:
        stored = {place: each for place, each in (await self._group.stored()).items() if place in places}
        offsets = {place: each.offset for place, each in stored.items()}
        self._reader.memo = next((each.metadata for each in stored.values() if each.metadata), "")
        stored_at = time.monotonic()
        while True:
            for place, records in (await self._consumer.getmany(timeout_ms=1000, max_records=200)).items():
                for record in records:
                    async with self._reading:
                        acted = await self._reader.read(record.value or b"")
                        offsets[place] = record.offset + 1
                        if acted or time.monotonic() - stored_at > _STORE_EVERY_S:
                            memo = self._reader.memo
                            await self._consumer.commit({at: (end, memo) for at, end in offsets.items()})
                            stored_at = time.monotonic()
            await asyncio.sleep(0)  # a backlog must not hold the loop
