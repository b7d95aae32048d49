"""A server's backend on Kafka and Redis. It keeps no state, so any number of servers can run."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NoReturn

import structlog
from aiokafka import TopicPartition
from redis.asyncio import Redis

from stream_app.kafka.catching_up import catch_up
from stream_app.kafka.connection import Cluster
from stream_app.kafka.publisher import Outgoing, Publisher
from stream_app.kafka.reading import bounds_of
from stream_app.kafka.topics import Layout, existing_topics, prepare_topics
from stream_app.model.errors import OutageError
from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.pipeline.hub import Hub, Listeners
from stream_app.pipeline.tasks import Crew
from stream_app.store.port import Store
from stream_app.store.redis import RedisStore, connect_redis, follow_announcements

logger = structlog.get_logger()

_READY_TIMEOUT_S = 3
_RESUBSCRIBE_AFTER_S = 0.2


class KafkaBackend:
    def __init__(self, cluster: Cluster, layout: Layout, publisher: Publisher, redis: Redis) -> None:
        self._cluster, self._layout, self._publisher, self._redis = cluster, layout, publisher, redis
        self._subscribed = asyncio.Event()
        self.stores = [RedisStore(redis, cluster.settings.prefix, number) for number in range(layout.homes)]

    def store_of(self, key: SessionKey) -> Store:
        return self.stores[self._layout.home(key.session_id)]

    async def publish(self, key: SessionKey, value: bytes) -> None:
        place = Topic.TURNS, self._layout.home(key.session_id)
        await self._publisher.publish({place: [Outgoing(key.session_id.encode(), value)]})

    async def backlog(self) -> int:
        cluster = self._cluster
        try:
            async with (
                asyncio.timeout(_READY_TIMEOUT_S),
                cluster.reader() as reader,
                cluster.admin() as admin,
            ):
                count = (await existing_topics(cluster)).get(Topic.TURNS, 0)
                places = [TopicPartition(cluster.name(Topic.TURNS), number) for number in range(count)]
                committed = await admin.list_consumer_group_offsets(cluster.settings.prefix)
                all_bounds = await bounds_of(reader, places)
        except TimeoutError:
            raise OutageError("Kafka does not answer.") from None
        return sum(
            end - max(start, committed[place].offset if place in committed else 0)
            for place, (start, end) in zip(places, all_bounds, strict=True)
        )

    async def catch_up(self) -> None:
        await catch_up(self._cluster)

    async def check_ready(self) -> None:
        await self.stores[0].bookmark()
        try:
            async with asyncio.timeout(_READY_TIMEOUT_S), self._cluster.admin():
                await self._subscribed.wait()
        except TimeoutError:
            channel = f"{self._cluster.settings.prefix}:actions"
            raise OutageError(f"Kafka does not answer, or Redis refuses the channel {channel}.") from None

    async def keep_listening(self, listeners: Listeners) -> NoReturn:
        prefix = self._cluster.settings.prefix
        while True:
            began_s = time.monotonic()
            try:
                await follow_announcements(self._redis, prefix, listeners.hear, self._subscribed)
            except OutageError as error:
                if time.monotonic() - began_s > 1:  # not for each failure to connect again
                    logger.warning("announcements_interrupted", cause=str(error))
            await asyncio.sleep(_RESUBSCRIBE_AFTER_S)


@asynccontextmanager
async def open_kafka_hub(cluster: Cluster) -> AsyncIterator[Hub]:
    async with AsyncExitStack() as resources:
        redis = await resources.enter_async_context(await connect_redis(cluster.settings))
        publisher, listeners, crew = Publisher(cluster), Listeners(), Crew()
        resources.push_async_callback(publisher.close)
        resources.push_async_callback(crew.end)
        backend = KafkaBackend(cluster, await prepare_topics(cluster), publisher, redis)
        crew.start(backend.keep_listening(listeners))
        await backend.check_ready()
        yield Hub(backend, listeners)
