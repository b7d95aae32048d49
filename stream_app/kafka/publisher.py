"""One idempotent producer for the process, fed whole batches."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from stream_app.kafka.connection import Cluster
from stream_app.model import limits
from stream_app.model.outbound import Topic

Place = tuple[Topic, int]


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None
    timestamp_ms: int | None = None


class Landed(NamedTuple):
    """Where a partition's records went. The span is wider than their number if others came between."""

    first_offset: int
    end_offset: int


class Publisher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def publish(self, records: Mapping[Place, Sequence[Outgoing]]) -> dict[Place, Landed]:
        """Keeps each partition's order. While the broker is away this waits, or raises OutageError."""
        with self._cluster.translated_errors():
            producer = self._producer or await self._start()
            try:
                sent = [(place, await self._send(producer, place, each)) for place, each in records.items()]
                return {place: await _landed(batches) for place, batches in sent}
            except KafkaError:
                # After one failed batch the broker refuses the producer's later sequence numbers.
                if self._producer is producer:
                    await self.close()
                raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(TimeoutError, KafkaError):
                await asyncio.wait_for(producer.stop(), timeout=2)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self._cluster.client_options,
                    enable_idempotence=True,
                    max_batch_size=limits.MIB // 2,
                    max_request_size=limits.KAFKA_MESSAGE_BYTES,
                )
                try:
                    await producer.start()
                except BaseException:
                    await producer.stop()
                    raise
                self._producer = producer
            return self._producer

    async def _send(
        self, producer: AIOKafkaProducer, place: Place, records: Sequence[Outgoing]
    ) -> list[tuple["asyncio.Future[Any]", int]]:
        name, partition = self._cluster.name(place[0]), place[1]
        if len(records) == 1:  # it can share a batch with other callers' records
            key, value, headers, timestamp_ms = records[0]
            return [(await producer.send(name, value, key, partition, timestamp_ms, headers), 1)]
        batches = [producer.create_batch()]
        for key, value, headers, timestamp_ms in records:
            while batches[-1].append(key=key, value=value, headers=headers, timestamp=timestamp_ms) is None:
                batches.append(producer.create_batch())
        return [
            (await producer.send_batch(batch, name, partition=partition), batch.record_count())
            for batch in batches
        ]


async def _landed(batches: list[tuple["asyncio.Future[Any]", int]]) -> Landed:
    offsets = [(await acknowledged).offset for acknowledged, _ in batches]
    return Landed(offsets[0], offsets[-1] + batches[-1][1])
