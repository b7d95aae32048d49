"""Publishes to the turns topic and follows the actions topic, for the commands that do so."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from stream_app.kafka.assignment import FROM_FILE_HEADER
from stream_app.kafka.connection import Cluster
from stream_app.kafka.publisher import Outgoing, Place, Publisher
from stream_app.kafka.topics import create_missing_topics, partition_of
from stream_app.model.outbound import Topic
from stream_app.pipeline.playback import Played

_HEADERS = [(FROM_FILE_HEADER, b"")]


class Sender:
    def __init__(self, publisher: Publisher, partitions: int) -> None:
        self._publisher, self._partitions = publisher, partitions

    async def send(self, records: Iterable[Played]) -> None:
        """Returns once the broker has them all. They are exempt from the flood limit."""
        grouped: defaultdict[Place, list[Outgoing]] = defaultdict(list)
        for key, value in records:
            partition = partition_of(key.session_id, self._partitions) if key else 0
            grouped[Topic.TURNS, partition].append(Outgoing(key and key.session_id.encode(), value, _HEADERS))
        await self._publisher.publish(grouped)


@asynccontextmanager
async def open_sender(cluster: Cluster) -> AsyncIterator[Sender]:
    counts = await create_missing_topics(cluster)
    publisher = Publisher(cluster)
    try:
        yield Sender(publisher, counts[Topic.TURNS])
    finally:
        await publisher.close()


@asynccontextmanager
async def follow_actions(cluster: Cluster, *, from_start: bool) -> AsyncIterator[AsyncGenerator[bytes]]:
    """Nothing published after this block is entered is missed."""
    counts = await create_missing_topics(cluster)
    places = [TopicPartition(cluster.name(Topic.ACTIONS), n) for n in range(counts[Topic.ACTIONS])]
    async with cluster.reader() as consumer:
        consumer.assign(places)
        await (consumer.seek_to_beginning() if from_start else consumer.seek_to_end())
        yield _values(consumer)


async def _values(consumer: AIOKafkaConsumer) -> AsyncGenerator[bytes]:
    async for record in consumer:
        if record.value:
            yield record.value
