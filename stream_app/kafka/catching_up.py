"""Waits for the workers to decide all that has been published."""

import asyncio

from aiokafka import TopicPartition

from stream_app.kafka.connection import Cluster
from stream_app.kafka.reading import bounds_of
from stream_app.kafka.topics import existing_topics
from stream_app.model.outbound import Topic

_POLL_S = 0.25


async def catch_up(cluster: Cluster) -> None:
    count = (await existing_topics(cluster)).get(Topic.TURNS, 0)
    places = [TopicPartition(cluster.name(Topic.TURNS), number) for number in range(count)]
    async with cluster.reader() as consumer, cluster.admin() as admin:
        # Twice, because a record on the wrong partition is published again on the right one.
        for _ in range(2):
            all_bounds = zip(places, await bounds_of(consumer, places), strict=True)
            behind = {place: bounds.end for place, bounds in all_bounds if bounds.start < bounds.end}
            while True:
                committed = await admin.list_consumer_group_offsets(cluster.settings.prefix)
                if all(
                    place in committed and committed[place].offset >= end for place, end in behind.items()
                ):
                    break
                await asyncio.sleep(_POLL_S)
