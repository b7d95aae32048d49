"""A permanent log on Kafka: a topic of one partition."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NoReturn

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from stream_app.kafka.connection import Cluster
from stream_app.kafka.topics import prepare_permanent_topic
from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.pipeline.permanent_log import POLL_S, Reader

logger = structlog.get_logger()

_PATIENCE_S = 15


class PermanentTopic:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._place = TopicPartition(cluster.name(name), 0)
        self.where = f"the topic {self._place.topic}"

    async def append(self, record: bytes) -> None:
        await prepare_permanent_topic(self._cluster, self._name)
        producer = AIOKafkaProducer(**self._cluster.client_options, acks="all")
        with self._cluster.translated_errors():
            try:
                await producer.start()
                await producer.send_and_wait(self._place.topic, record, partition=0)
            finally:
                await producer.stop()

    async def load(self, reader: Reader) -> None:
        async with self._reader() as consumer:
            await self._catch_up(consumer, reader)

    async def follow(self, reader: Reader) -> NoReturn:
        async with self._reader() as consumer:
            while True:
                await self._catch_up(consumer, reader)
                await asyncio.sleep(POLL_S)

    @asynccontextmanager
    async def _reader(self) -> AsyncIterator[AIOKafkaConsumer]:
        await prepare_permanent_topic(self._cluster, self._name)
        async with self._cluster.reader() as consumer:
            consumer.assign([self._place])
            yield consumer

    async def _catch_up(self, consumer: AIOKafkaConsumer, reader: Reader) -> None:
        """An empty fetch looks the same when the broker is gone. Only its end offset proves anything."""
        began = reader.clock()
        async with asyncio.timeout(_PATIENCE_S) as deadline:
            end = (await consumer.end_offsets([self._place]))[self._place]
            while (position := await consumer.position(self._place)) < end:
                for record in (await consumer.getmany(timeout_ms=1000)).get(self._place, ()):
                    deadline.reschedule(asyncio.get_running_loop().time() + _PATIENCE_S)
                    try:
                        reader.read(record.value or b"")
                    except TurnwatchError as error:
                        # No command wrote it, and nobody can take it out: refusing would never end.
                        logger.error(
                            "record_ignored", topic=self._place.topic, offset=record.offset, cause=str(error)
                        )
        if position > end and (await consumer.end_offsets([self._place]))[self._place] < position:
            raise OutageError(f"Records are gone from {self.where}. It is read again from its start.")
        reader.confirm(began)
