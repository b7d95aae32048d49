"""Reads the audit and evidence topics. It joins no group and creates nothing, so workers can be running."""

import sys
from collections.abc import AsyncIterator

import orjson
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_app.audit.recorded import WHOLE, Reach, RecordedPartition, Removal
from stream_app.kafka.connection import Cluster
from stream_app.kafka.reading import Bounds, bounds_of, fetch, read_values
from stream_app.kafka.topics import existing_topics, partition_of, recorded_homes
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.model.settings import Settings
from stream_app.store.formats import Bookmark, read_bookmark
from stream_app.store.redis import RedisStore, connect_redis


async def recorded_on_kafka(
    cluster: Cluster, session_id: str | None, reach: Reach = WHOLE
) -> AsyncIterator[RecordedPartition]:
    """Every partition, or only the one where that session lives."""
    counts = await existing_topics(cluster)
    if Topic.AUDIT not in counts:
        raise TurnwatchError(f"There is no topic {cluster.name(Topic.AUDIT)}. Check TURNWATCH_PREFIX.")
    numbers = list(range(counts[Topic.AUDIT]))
    if session_id is not None:
        home = partition_of(session_id, await recorded_homes(cluster, len(numbers)) or len(numbers))
        numbers = numbers[home : home + 1]
    async with cluster.reader() as consumer:  # one for all, since its first question takes 100 ms
        partitions = [await _partition(cluster, consumer, number, counts, reach) for number in numbers]
    for partition in partitions:
        yield partition


async def _partition(
    cluster: Cluster, consumer: AIOKafkaConsumer, number: int, counts: dict[Topic, int], reach: Reach
) -> RecordedPartition:
    async def bounds(topic: Topic) -> Bounds:
        if number >= counts.get(topic, 0):
            return Bounds(0, 0)
        place = TopicPartition(cluster.name(topic), number)
        start, end = (await bounds_of(consumer, [place]))[0]
        if reach.from_ms:
            first = (await consumer.offsets_for_times({place: reach.from_ms}))[place]
            start = first.offset if first else end
        return Bounds(start, sys.maxsize if reach.follow else end)

    async def evidence() -> AsyncIterator[list[tuple[int, bytes | Removal]]]:
        async for records in fetch(cluster, Topic.EVIDENCE, number, evidence_bounds):
            yield [(each.offset, item) for each in records if (item := _evidence(each)) is not None]

    bookmark = await _bookmark(cluster.settings, number) if reach.bookmark else None
    audit_bounds = await bounds(Topic.AUDIT)
    evidence_bounds = await bounds(Topic.EVIDENCE)
    return RecordedPartition(
        number=number,
        audit=lambda: read_values(cluster, Topic.AUDIT, number, audit_bounds),
        evidence=evidence,
        audit_name=f"{cluster.name(Topic.AUDIT)} partition {number}",
        evidence_name=f"{cluster.name(Topic.EVIDENCE)} partition {number}",
        unit="offset",
        bookmark=bookmark.checkpoint if bookmark and bookmark.audit_offset >= audit_bounds.start else None,
        audit_trimmed=audit_bounds.start > 0,
        evidence_trimmed=evidence_bounds.start > 0,
    )


async def _bookmark(settings: Settings, number: int) -> Bookmark | None:
    if settings.redis_url is None:
        return None
    async with await connect_redis(settings) as redis:
        data = await RedisStore(redis, settings.prefix, number).bookmark()
    return read_bookmark(data) if data else None


def _evidence(record: ConsumerRecord) -> bytes | Removal | None:
    """None for a tombstone that names no evidence, and so removes none."""
    if record.value is not None:
        return bytes(record.value)
    try:
        name = orjson.loads(record.key or b"")
    except orjson.JSONDecodeError:
        return None
    match name:
        case [str() | None as tenant, str(session_id), int(seq)]:
            return Removal(SessionKey(tenant, session_id), seq)
    return None
