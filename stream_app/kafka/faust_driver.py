"""A Faust app whose agent takes fetched batches, and whose offsets are ours to commit.

Faust's own bookkeeping can commit past a record that is still being worked on
(https://github.com/faust-streaming/faust/issues/606), and costs several tasks for each record.
"""

import asyncio
import itertools
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Protocol, TypeVar, cast

import faust
import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage

from stream_app.kafka.batch_order import BatchOrder, Stamp
from stream_app.kafka.connection import Cluster
from stream_app.model.outbound import Topic

logger = structlog.get_logger()

T = TypeVar("T")

_COMMIT_TIMEOUT_S = 3


class Listener(Protocol):
    async def assigned(self, partitions: set[int]) -> None: ...

    async def revoked(self) -> None:
        """All of them: a rebalance starts from nothing."""

    async def wait_for_room(self) -> None: ...

    def received(self, partition: int, records: list[ConsumerRecord]) -> None: ...


class _Batch(ConsumerMessage):
    stamp: Stamp
    records: list[ConsumerRecord]


class BatchConsumer(stock.Consumer):
    listener: Listener

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._order = BatchOrder()
        self._serials = itertools.count(1)

    def deliver(self, batch: _Batch) -> None:
        if self._order.accept(batch.stamp):
            self.listener.received(batch.stamp.partition, batch.records)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.listener.assigned({tp.partition for tp in assigned})
        self._order.must_rewind = True
        await super().on_partitions_assigned(assigned, generation_id)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._order.must_rewind = True
        await super().on_partitions_revoked(revoked)
        await self.listener.revoked()

    async def commit_offsets(self, topic: str, offsets: dict[int, int]) -> bool:
        """A failure only means that some records will come again. Faust would crash the app on one."""
        places = {TopicPartition(topic, partition): offset for partition, offset in offsets.items()}
        try:
            await asyncio.wait_for(self._in_thread(lambda client: client.commit(places)), _COMMIT_TIMEOUT_S)
        except (KafkaError, TimeoutError) as error:
            logger.warning("offsets_not_committed", error=type(error).__name__)
            return False
        return True

    # Around a rebalance Faust drops fetched records, and then seeks only where there is a commit.
    # Instead, each occasion makes the next fetch start with a rewind.

    async def perform_seek(self) -> None:
        self._order.must_rewind = True

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        self._order.must_rewind = True
        super().resume_partitions(tps)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> dict[TP, list[Any]]:
        await self.listener.wait_for_room()
        try:
            if self._order.must_rewind:
                self._order.rewinding()
                await self._in_thread(_rewind)
            fetched = await super()._getmany(active_partitions, timeout)
        except KafkaError as error:
            logger.warning("fetch_failed", error=type(error).__name__)
            self._order.must_rewind = True
            await asyncio.sleep(1)
            return {}
        return {tp: [(self._order.stamp(tp.partition), records)] for tp, records in fetched.items()}

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        # Not the real offset: Faust drops a message below the highest that it has seen, even after a rewind.
        batch = _Batch(tp.topic, tp.partition, next(self._serials), 0, 0, None, None, b"", None, tp=tp)
        batch.generation_id = self.app.consumer_generation_id
        batch.stamp, batch.records = record
        return batch

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Every batch looks like a gap, and only Faust's own commits would clear them."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """It would report a stall, as it sees no commits."""

    async def _in_thread(self, call: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
        thread = self._thread
        running = asyncio.run_coroutine_threadsafe(call(thread._ensure_consumer()), thread.thread_loop)
        return await asyncio.wrap_future(running)


async def _rewind(client: AIOKafkaConsumer) -> None:
    for place in client.assignment():
        committed = await client.committed(place)
        if committed is None:
            await client.seek_to_beginning(place)
        else:
            client.seek(place, committed)


class _Transport(stock.Transport):
    Consumer = BatchConsumer


class _App(faust.App):
    def _new_transport(self) -> stock.Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)


def faust_app(cluster: Cluster, listener: Listener, scratch_dir: str) -> tuple[faust.App, BatchConsumer]:
    settings = cluster.settings
    app = _App(
        settings.prefix,
        broker=[f"kafka://{server}" for server in cluster.servers],
        broker_credentials=_credentials(cluster),
        broker_client_id="turnwatch",
        broker_session_timeout=settings.group_timeout_s,
        broker_heartbeat_interval=min(1, settings.group_timeout_s / 3),
        broker_rebalance_timeout=settings.group_timeout_s,
        broker_request_timeout=settings.group_timeout_s + 10,
        broker_max_poll_interval=3600,  # fetching pauses for as long as the store or the judge is slow
        broker_max_poll_records=1000,
        consumer_metadata_max_age_ms=10_000,  # how soon added partitions are read
        datadir=scratch_dir,
        stream_wait_empty=False,
        stream_recovery_delay=0,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.boot_strategy.enable_kafka_producer = False

    @app.agent(app.topic(cluster.name(Topic.TURNS), key_serializer="raw", value_serializer="raw"))
    async def turns(stream: Any) -> None:
        try:
            async for event in stream.noack().events():
                consumer.deliver(event.message)
        except Exception as error:
            # Faust would restart the agent, and the rest of the batch would be skipped.
            await app.crash(error)

    consumer = cast(BatchConsumer, app.consumer)
    consumer.listener = listener
    return app, consumer


def _credentials(cluster: Cluster) -> Any:
    settings = cluster.settings
    if settings.security_protocol.startswith("SASL"):
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=cluster.password,
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=cluster.tls,
        )
    return faust.SSLCredentials(cluster.tls) if cluster.tls else None
