"""A server's backend on Kafka and Redis. It keeps no state, so any number of servers can run."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NoReturn

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from stream_app.kafka.catching_up import catch_up
from stream_app.kafka.connection import Cluster
from stream_app.kafka.publisher import Outgoing, Publisher
from stream_app.kafka.topics import Layout, prepare_topics
from stream_app.model.errors import OutageError
from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.pipeline.hub import Hub, Listeners
from stream_app.pipeline.tasks import Crew
from stream_app.store.port import Store
from stream_app.store.redis import RedisStore, connect_redis

logger = structlog.get_logger()

_READY_TIMEOUT_S = 3


class KafkaBackend:
    def __init__(
        self,
        cluster: Cluster,
        layout: Layout,
        publisher: Publisher,
        actions: AIOKafkaConsumer,
        stores: Sequence[Store],
    ) -> None:
        self._cluster, self._layout, self._publisher, self._actions = cluster, layout, publisher, actions
        self.stores = stores

    def store_of(self, key: SessionKey) -> Store:
        return self.stores[self._layout.home(key.session_id)]

    async def publish(self, key: SessionKey, value: bytes) -> None:
        place = Topic.TURNS, self._layout.home(key.session_id)
        await self._publisher.publish({place: [Outgoing(key.session_id.encode(), value)]})

    async def catch_up(self) -> None:
        await catch_up(self._cluster)

    async def check_ready(self) -> None:
        await self.stores[0].bookmark()
        with self._cluster.translated_errors():
            try:
                async with asyncio.timeout(_READY_TIMEOUT_S):
                    await self._actions.topics()
            except TimeoutError:
                raise OutageError("Kafka does not answer.") from None


@asynccontextmanager
async def open_kafka_hub(cluster: Cluster) -> AsyncIterator[Hub]:
    async with AsyncExitStack() as resources:
        redis = await resources.enter_async_context(await connect_redis(cluster.settings))
        layout = await prepare_topics(cluster)
        publisher, listeners, crew = Publisher(cluster), Listeners(), Crew()
        resources.push_async_callback(publisher.close)
        actions = await resources.enter_async_context(cluster.reader())
        actions.assign(
            [TopicPartition(cluster.name(Topic.ACTIONS), n) for n in range(layout.counts[Topic.ACTIONS])]
        )
        await actions.seek_to_end()
        resources.push_async_callback(crew.end)
        crew.start(_follow(actions, listeners))
        stores = [RedisStore(redis, cluster.settings.prefix, number) for number in range(layout.homes)]
        yield Hub(KafkaBackend(cluster, layout, publisher, actions, stores), listeners)


async def _follow(actions: AIOKafkaConsumer, listeners: Listeners) -> NoReturn:
    while True:
        try:
            for records in (await actions.getmany(timeout_ms=1000)).values():
                for record in records:
                    listeners.hear(record.key, record.value)
        except KafkaError as error:
            logger.warning("actions_not_read", error=type(error).__name__)
            await asyncio.sleep(1)
