"""One Kafka and one Redis for a run, and a fresh set of topics on them for each measurement."""

import asyncio
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import confluent_kafka
import psutil

from deploy.local import KafkaServer, RedisServer
from stream_app.kafka.connection import Cluster
from stream_app.kafka.topics import create_missing_topics
from stream_app.model.settings import Settings
from tests.support.deployment import QUIET, Deployment, WorkerProcess

ROOT = Path(__file__).parent.parent
MIB = 1024 * 1024


class Bench(ExitStack):
    def __enter__(self) -> "Bench":
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="turnwatch-bench-")))
        self._kafka = self.enter_context(KafkaServer(self._folder / "kafka"))
        self._redis = self.enter_context(RedisServer(self._folder / "redis"))
        self._numbers = itertools.count()
        return self

    @contextmanager
    def deployment(self, settings: dict[str, str]) -> Iterator[Deployment]:
        """Every setting has its default, but for those given."""
        prefix = f"bench{next(self._numbers)}"
        folder = self._folder / prefix
        folder.mkdir()
        defaults = {"TURNWATCH_PARTITIONS": "", "TURNWATCH_GROUP_TIMEOUT_S": "", "PYTHONPATH": str(ROOT)}
        with Deployment(self._kafka.bootstrap, self._redis.url, prefix, folder, defaults | settings) as made:
            asyncio.run(create_missing_topics(Cluster.of(Settings(kafka=made.kafka, prefix=prefix))))
            yield made
            made.redis.flushall()


class Watch:
    """Follows a worker from outside, cheaply: the topics' end offsets, and the process's CPU and memory."""

    def __init__(self, deployment: Deployment, worker: WorkerProcess) -> None:
        self._deployment, self._worker = deployment, worker
        self._process = psutil.Process(worker.process.pid)
        self._consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": deployment.kafka, "group.id": "unused", **QUIET}
        )
        name = f"{deployment.prefix}.actions"
        self._places = [confluent_kafka.TopicPartition(name, n) for n in deployment.partitions("actions")]
        self.peak_mib = 0.0

    @property
    def cpu_s(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def actions(self) -> int:
        assert self._worker.running, self._worker.log
        self.peak_mib = max(self.peak_mib, self._process.memory_info().rss / MIB)
        return sum(self._consumer.get_watermark_offsets(place, 30)[1] for place in self._places)

    def until(self, actions: int, timeout_s: float = 3600) -> float:
        """Returns the time at which that many actions were out."""
        deadline = time.monotonic() + timeout_s
        while self.actions() < actions:
            assert time.monotonic() < deadline, f"gave up waiting for {actions} actions"
            time.sleep(0.2)
        return time.monotonic()
