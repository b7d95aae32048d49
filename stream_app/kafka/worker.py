"""The stream processor: follows the group's assignments, commits offsets, and drains on request."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import structlog
from aiokafka import ConsumerRecord
from redis.asyncio import Redis

from stream_app.kafka.assignment import Assignment
from stream_app.kafka.connection import Cluster
from stream_app.kafka.faust_driver import faust_app
from stream_app.kafka.log import KafkaLog
from stream_app.kafka.publisher import Publisher
from stream_app.kafka.topics import Layout, prepare_topics
from stream_app.model.errors import OutageError, OutOfStepError, TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.pipeline.context import Context
from stream_app.pipeline.partition import Partition
from stream_app.pipeline.room import Room
from stream_app.pipeline.tasks import Crew
from stream_app.store.redis import RedisStore, connect_redis, refuse_eviction

logger = structlog.get_logger()

_COMMIT_EVERY_S = 1
_CLOSE_TIMEOUT_S = 3


async def run_worker(cluster: Cluster, context: Context, stop: asyncio.Event) -> None:
    async with AsyncExitStack() as resources:
        redis = await connect_redis(cluster.settings)
        resources.push_async_callback(redis.aclose)
        await refuse_eviction(redis)
        layout = await prepare_topics(cluster)
        publisher = Publisher(cluster)
        resources.push_async_callback(publisher.close)
        scratch_dir = resources.enter_context(tempfile.TemporaryDirectory(prefix="turnwatch-"))
        await Worker(cluster, layout, publisher, redis, context, scratch_dir).run(stop)


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        layout: Layout,
        publisher: Publisher,
        redis: Redis,
        context: Context,
        scratch: str,
    ) -> None:
        self._cluster, self._layout, self._publisher = cluster, layout, publisher
        self._redis, self._context = redis, context
        self._room = Room.for_inputs(cluster.settings)
        self._assignments: dict[int, Assignment] = {}
        self._crew = Crew()
        self._committed: dict[int, int] = {}
        self._draining = False
        self._failed: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._app, self._consumer = faust_app(cluster, self, scratch)

    async def run(self, stop: asyncio.Event) -> None:
        chores = [asyncio.create_task(self._watch(job)) for job in (self._consume, self._keep_committing)]
        stopping: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([stopping, self._failed], return_when=asyncio.FIRST_COMPLETED)
            self._draining = True
            if not self._failed.done():
                await self._drain()
            if self._failed.done():
                raise self._failed.result()
        finally:
            for task in (*chores, stopping):
                task.cancel()
            await self.revoked()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._app.stop(), 2 * _CLOSE_TIMEOUT_S)
        logger.info("worker_stopped")

    async def assigned(self, partitions: set[int]) -> None:
        await self.revoked()
        if self._draining:
            return
        for number in partitions:
            partition = None
            if number < self._layout.homes:
                log = KafkaLog(self._cluster, self._publisher, self._layout, number)
                store = RedisStore(self._redis, self._cluster.settings.prefix, number)
                partition = Partition(log, store, self._context)
            assignment = Assignment(
                number, partition, self._layout, self._publisher, self._room, self._context
            )
            self._assignments[number] = assignment
            for job in assignment.jobs():
                self._crew.start(self._watch(job))
        logger.info("partitions_assigned", partitions=sorted(partitions))

    async def revoked(self) -> None:
        assignments, self._assignments = self._assignments, {}
        await self._crew.end()
        for assignment in assignments.values():
            assignment.abandon()
        await self._commit(assignments)
        self._committed = {}

    async def wait_for_room(self) -> None:
        await self._room.has_space.wait()
        if self._draining:
            await asyncio.sleep(1)

    def received(self, partition: int, records: list[ConsumerRecord]) -> None:
        if not self._draining and (assignment := self._assignments.get(partition)):
            for record in records:
                assignment.receive(record)

    async def _consume(self) -> None:
        await self._app.start()
        await self._app._crashed.wait()
        raise self._app.crash_reason or TurnwatchError("The Kafka consumer stopped.")

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            await self._commit(self._assignments)

    async def _commit(self, assignments: dict[int, Assignment]) -> None:
        offsets = {
            number: offset
            for number, assignment in assignments.items()
            if (offset := assignment.progress.committable()) not in (None, self._committed.get(number))
            and offset is not None
        }
        if offsets and await self._consumer.commit_offsets(self._cluster.name(Topic.TURNS), offsets):
            self._committed |= offsets

    async def _drain(self) -> None:
        logger.info("worker_draining")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._room.is_empty.wait(), self._cluster.settings.drain_s)
        closing = [each.partition.close() for each in self._assignments.values() if each.partition]
        with suppress(TimeoutError, OutageError, OutOfStepError):
            await asyncio.wait_for(asyncio.gather(*closing), _CLOSE_TIMEOUT_S)

    async def _watch(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Exception as failure:
            if not self._failed.done():
                self._failed.set_result(failure)
