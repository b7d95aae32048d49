"""Reads a stretch of one partition, and tells the audit's valid records from the void ones.

Every audit record carries its writer's epoch in a header: the offset of the takeover record with which that
worker claimed the partition. A record from an earlier epoch than the latest takeover is void. It comes from
a worker that had been replaced, and no action was ever published on the strength of it.
"""

from collections.abc import AsyncGenerator
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_app.kafka.connection import Cluster
from stream_app.model.outbound import Topic

EPOCH_HEADER = "turnwatch-epoch"
PARTITIONS_HEADER = "turnwatch-partitions"
TAKEOVER = b"takeover"


class Bounds(NamedTuple):
    start: int
    end: int


def header(record: ConsumerRecord, name: str) -> bytes | None:
    return next((value for key, value in record.headers if key == name), None)


async def bounds_of(consumer: AIOKafkaConsumer, places: list[TopicPartition]) -> list[Bounds]:
    starts, ends = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
    return [Bounds(starts[place], ends[place]) for place in places]


async def fetch(
    cluster: Cluster, topic: Topic, partition: int, bounds: Bounds
) -> AsyncGenerator[list[ConsumerRecord]]:
    if bounds.start >= bounds.end:
        return
    place = TopicPartition(cluster.name(topic), partition)
    async with cluster.reader() as consumer:
        consumer.assign([place])
        consumer.seek(place, bounds.start)
        while await consumer.position(place) < bounds.end:
            fetched = await consumer.getmany(place, timeout_ms=1000, max_records=1000)
            yield [record for record in fetched.get(place, ()) if record.offset < bounds.end]


async def read_values(
    cluster: Cluster, topic: Topic, partition: int, bounds: Bounds
) -> AsyncGenerator[list[tuple[int, bytes]]]:
    """Runs of offset and value, without tombstones, takeovers and void records."""
    latest_epoch = -1
    async for records in fetch(cluster, topic, partition, bounds):
        run = []
        for record in records:
            stamp = header(record, EPOCH_HEADER)
            if stamp == TAKEOVER:
                latest_epoch = record.offset
                continue
            if stamp and stamp.isdigit():
                if int(stamp) < latest_epoch:
                    continue
                latest_epoch = min(int(stamp), record.offset)
            if record.value is not None:
                run.append((record.offset, record.value))
        yield run
