"""Checks a secret against the audit, before control events are signed with it."""

from aiokafka import TopicPartition

from stream_app.audit.keys import BadSealError, Keyring, Purpose
from stream_app.kafka.connection import Cluster
from stream_app.kafka.reading import Bounds, bounds_of, read_values
from stream_app.kafka.topics import existing_topics
from stream_app.model.errors import TurnwatchError
from stream_app.model.outbound import Topic

_NEWEST_RECORDS = 5  # takeovers, which are not signed, can be among them


async def check_secret(cluster: Cluster, keyring: Keyring) -> None:
    """With the wrong one, a worker would take each event for a forgery and restrict its session."""
    if Topic.AUDIT not in await existing_topics(cluster):
        raise TurnwatchError(f"There is no topic {cluster.name(Topic.AUDIT)}. Check TURNWATCH_PREFIX.")
    async with cluster.reader() as consumer:
        ((start, end),) = await bounds_of(consumer, [TopicPartition(cluster.name(Topic.AUDIT), 0)])
    runs = read_values(cluster, Topic.AUDIT, 0, Bounds(max(start, end - _NEWEST_RECORDS), end))
    if newest := [data async for run in runs for _, data in run]:
        try:
            keyring.check(newest[-1], Purpose.AUDIT)
        except BadSealError:
            raise TurnwatchError("TURNWATCH_SECRET is not the secret that the workers sign with.") from None
