"""Creates the topics, and finds how sessions are spread over partitions."""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import structlog
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidPartitionsError, TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from stream_app.kafka.connection import Cluster
from stream_app.kafka.reading import PARTITIONS_HEADER, bounds_of, fetch, header
from stream_app.model import limits
from stream_app.model.clock import DAY_MS
from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.model.settings import Settings

logger = structlog.get_logger()

T = TypeVar("T", bound=str)

_MAX_BYTES = "max.message.bytes"
_SET_ON_THE_TOPIC = 1  # a setting's source, in DescribeConfigs
_PERMANENT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_ALIGNED = (Topic.AUDIT, Topic.EVIDENCE)  # partition n of these belongs to partition n of the turns


@dataclass(frozen=True)
class Layout:
    counts: dict[Topic, int]
    homes: int  # sessions live in this many partitions, however many are added later

    def home(self, session_id: str) -> int:
        return partition_of(session_id, self.homes)


@lru_cache(maxsize=1 << 15)
def partition_of(session_id: str, partitions: int) -> int:
    """Where Java's and aiokafka's producers put a record with this key."""
    return int(murmur2(session_id.encode()) & 0x7FFFFFFF) % partitions


def topic_settings(topic: Topic, settings: Settings) -> dict[str, str]:
    # Kafka deletes and compacts only closed segments, so text would outlast its retention in a long one.
    holds_text = {"retention.ms": 3 * DAY_MS, "segment.ms": DAY_MS}
    large = {_MAX_BYTES: limits.KAFKA_MESSAGE_BYTES}
    erasable = {
        "cleanup.policy": "compact,delete",
        "retention.ms": int(settings.session_days * DAY_MS),
        "segment.ms": DAY_MS,
        "max.compaction.lag.ms": DAY_MS,
    }
    chosen: dict[Topic, dict[str, object]] = {
        Topic.TURNS: {**holds_text, **large},
        Topic.RISK_UPDATES: {**holds_text},
        Topic.DEAD_LETTERS: {**holds_text},
        Topic.ACTIONS: {"cleanup.policy": "delete"},
        Topic.AUDIT: {"cleanup.policy": "delete", "retention.ms": -1, **large},
        Topic.EVIDENCE: {**erasable, **large},
    }
    return {name: str(value) for name, value in chosen[topic].items()}


async def create_missing_topics(cluster: Cluster) -> dict[Topic, int]:
    """Returns each topic's number of partitions."""
    settings = cluster.settings
    async with cluster.admin() as admin:
        counts = await _counts(admin, cluster, Topic)
        if missing := [topic for topic in Topic if topic not in counts]:
            partitions = counts.get(Topic.TURNS, settings.partitions)
            wanted: dict[str, dict[str, str]] = {topic: topic_settings(topic, settings) for topic in missing}
            await _create(admin, cluster, wanted, partitions)
        return await _wait_for_counts(admin, cluster, dict.fromkeys(Topic, 1))


async def prepare_topics(cluster: Cluster) -> Layout:
    """Also mends topics that a broker created with its own defaults when some client first named them."""
    counts = await create_missing_topics(cluster)
    homes = await recorded_homes(cluster, counts[Topic.AUDIT])
    async with cluster.admin() as admin:
        for topic in Topic:
            await _apply_settings(admin, cluster, topic)
        wanted = homes or counts[Topic.TURNS]
        for topic in (Topic.TURNS, *_ALIGNED):
            if counts[topic] < wanted:
                try:
                    await admin.create_partitions({cluster.name(topic): NewPartitions(wanted)})
                except InvalidPartitionsError:
                    logger.debug("partitions_already_added", topic=cluster.name(topic))
        counts |= await _wait_for_counts(admin, cluster, dict.fromkeys((Topic.TURNS, *_ALIGNED), wanted))
    return Layout(counts, wanted)


async def prepare_permanent_topic(cluster: Cluster, topic: str) -> None:
    """A topic of one partition that keeps every record for ever."""
    name = cluster.name(topic)
    async with cluster.admin() as admin:
        if not await _counts(admin, cluster, [topic]):
            await _create(admin, cluster, {topic: _PERMANENT}, partitions=1)
            await _wait_for_counts(admin, cluster, {topic: 1})
        current = await _fill_in_settings(admin, name, _PERMANENT)
    if wrong := {key: value for key, value in _PERMANENT.items() if current[key] != value}:
        raise _needs(name, wrong)


async def recorded_homes(cluster: Cluster, audit_partitions: int) -> int | None:
    """The number that the audit was written with. Going by the topics' present one would move sessions."""
    places = [TopicPartition(cluster.name(Topic.AUDIT), number) for number in range(audit_partitions)]
    async with cluster.reader() as consumer:
        all_bounds = await bounds_of(consumer, places)
    for number, bounds in enumerate(all_bounds):
        async with aclosing(fetch(cluster, Topic.AUDIT, number, bounds)) as runs:
            async for records in runs:
                for record in records:
                    if (stamp := header(record, PARTITIONS_HEADER)) and stamp.isdigit():
                        return int(stamp)
    return None


async def existing_topics(cluster: Cluster) -> dict[Topic, int]:
    """Each existing topic's number of partitions. Creates nothing."""
    async with cluster.admin() as admin:
        return await _counts(admin, cluster, Topic)


async def describe_settings(admin: AIOKafkaAdminClient, name: str) -> tuple[dict[str, str], dict[str, str]]:
    """All of a topic's settings, and those among them that were set on the topic itself."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    ((code, message, _, _, entries),) = response.resources
    if code:
        raise TurnwatchError(f"Cannot read the settings of {name}: {message or for_code(code).message}")
    own = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_THE_TOPIC}
    return {entry[0]: entry[1] for entry in entries}, own


async def _apply_settings(admin: AIOKafkaAdminClient, cluster: Cluster, topic: Topic) -> None:
    """Fills in what the operator has not set, and refuses what would lose data."""
    name = cluster.name(topic)
    wanted = topic_settings(topic, cluster.settings)
    if topic is Topic.TURNS:
        del wanted["retention.ms"], wanted["segment.ms"]  # shortening it could drop a backlog
    current = await _fill_in_settings(admin, name, wanted)
    if int(current[_MAX_BYTES]) < int(wanted.get(_MAX_BYTES, 0)):
        raise _needs(name, {_MAX_BYTES: wanted[_MAX_BYTES]})
    session_ms, kept_ms = int(cluster.settings.session_days * DAY_MS), int(current["retention.ms"])
    if topic is Topic.AUDIT and 0 <= kept_ms < session_ms:  # live sessions could not be restored
        raise _needs(name, {"retention.ms": "-1"})
    if topic is Topic.EVIDENCE and not 0 <= kept_ms <= session_ms:  # erasure cannot find an expired session
        raise _needs(name, {"retention.ms": str(session_ms)})
    if ("compact" in current["cleanup.policy"]) != (topic is Topic.EVIDENCE):
        raise _needs(name, {"cleanup.policy": wanted.get("cleanup.policy", "delete")})


async def _fill_in_settings(admin: AIOKafkaAdminClient, name: str, wanted: dict[str, str]) -> dict[str, str]:
    """Returns all of the topic's settings."""
    current, own = await describe_settings(admin, name)
    if unset := {key: value for key, value in wanted.items() if key not in own and current.get(key) != value}:
        (response,) = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, own | unset)])
        if response.resources[0][0]:
            raise _needs(name, unset)
        current |= unset
    return current


async def _create(
    admin: AIOKafkaAdminClient, cluster: Cluster, wanted: dict[str, dict[str, str]], partitions: int
) -> None:
    replicas = cluster.settings.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    topics = [
        NewTopic(cluster.name(topic), partitions, replicas, topic_configs=values)
        for topic, values in wanted.items()
    ]
    for name, code, message in (await admin.create_topics(topics)).topic_errors:
        if code and for_code(code) is not TopicAlreadyExistsError:
            raise TurnwatchError(f"Cannot create the topic {name}: {message or for_code(code).message}")


def _needs(name: str, values: dict[str, str]) -> TurnwatchError:
    listed = " and ".join(f"{key}={value}" for key, value in values.items())
    return TurnwatchError(f"The topic {name} needs {listed}. Set that, and start again.")


async def _counts(admin: AIOKafkaAdminClient, cluster: Cluster, topics: Iterable[T]) -> dict[T, int]:
    # Asking for a topic by name would make the broker create it with one partition.
    found = {each["topic"]: len(each["partitions"]) for each in await admin.describe_topics()}
    return {topic: count for topic in topics if (count := found.get(cluster.name(topic)))}


async def _wait_for_counts(
    admin: AIOKafkaAdminClient, cluster: Cluster, at_least: dict[T, int]
) -> dict[T, int]:
    """Brokers learn of a change a moment after the controller has made it."""
    for _ in range(150):
        counts = await _counts(admin, cluster, at_least)
        if all(counts.get(topic, 0) >= count for topic, count in at_least.items()):
            return counts
        await asyncio.sleep(0.1)
    raise OutageError(f"The topics {cluster.settings.prefix}.* did not appear. Check this user's ACLs.")
