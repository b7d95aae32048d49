"""Revocations on Kafka: one partition, kept for ever, that every server reads whole."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from pydantic import ValidationError

from stream_app.kafka.connection import Cluster
from stream_app.kafka.topics import prepare_permanent_topic
from stream_app.model.errors import OutageError
from stream_app.pipeline.revocations import POLL_S, Revocation, Revocations

logger = structlog.get_logger()

_TOPIC = "revocations"
_PATIENCE_S = 15


class RevocationTopic:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._place = TopicPartition(cluster.name(_TOPIC), 0)
        self.where = f"the topic {self._place.topic}"

    async def append(self, revocation: Revocation) -> None:
        await prepare_permanent_topic(self._cluster, _TOPIC)
        producer = AIOKafkaProducer(**self._cluster.client_options, acks="all")
        with self._cluster.translated_errors():
            try:
                await producer.start()
                value = revocation.model_dump_json().encode()
                await producer.send_and_wait(self._place.topic, value, partition=0)
            finally:
                await producer.stop()

    async def load(self, known: Revocations) -> None:
        async with self._reader() as consumer:
            await self._catch_up(consumer, known)

    async def follow(self, known: Revocations) -> NoReturn:
        async with self._reader() as consumer:
            while True:
                await self._catch_up(consumer, known)
                await asyncio.sleep(POLL_S)

    @asynccontextmanager
    async def _reader(self) -> AsyncIterator[AIOKafkaConsumer]:
        await prepare_permanent_topic(self._cluster, _TOPIC)
        async with self._cluster.reader() as consumer:
            consumer.assign([self._place])
            yield consumer

    async def _catch_up(self, consumer: AIOKafkaConsumer, known: Revocations) -> None:
        """An empty fetch looks the same when the broker is gone. Only its end offset proves anything."""
        began = known.clock()
        async with asyncio.timeout(_PATIENCE_S) as deadline:
            end = (await consumer.end_offsets([self._place]))[self._place]
            while (position := await consumer.position(self._place)) < end:
                for record in (await consumer.getmany(timeout_ms=1000)).get(self._place, ()):
                    deadline.reschedule(asyncio.get_running_loop().time() + _PATIENCE_S)
                    try:
                        known.add(Revocation.model_validate_json(record.value or b""))
                    except ValidationError:
                        # No command wrote it, and nobody can take it out: refusing would never end.
                        logger.error("not_a_revocation", topic=self._place.topic, offset=record.offset)
        if position > end and (await consumer.end_offsets([self._place]))[self._place] < position:
            raise OutageError(f"Records are gone from {self.where}. It is read again from its start.")
        known.confirm(began)
