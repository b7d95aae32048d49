"""The servers, workers and traffic of one run, and what a fault can do with them."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import OffsetSpec

from deploy.local import KafkaServer, RedisServer
from tests.chaos.history import OUTPUT_TOPICS, History, read_topic
from tests.chaos.judge import Script
from tests.chaos.traffic import Traffic
from tests.support.commands import TURNWATCH
from tests.support.deployment import Deployment
from tests.support.scripted_judge import ScriptedJudge
from tests.support.services import swept_folder

PARTITIONS = 6
JUDGE_DEADLINE_S = 4
_SETTINGS = {
    "TURNWATCH_PARTITIONS": str(PARTITIONS),
    "TURNWATCH_GROUP_TIMEOUT_S": "4",
    "TURNWATCH_JUDGE_DEADLINE_S": str(JUDGE_DEADLINE_S),
}
_BROKEN_WORKER = [sys.executable, str(Path(__file__).with_name("broken_acks.py"))]
_ASSIGNED = re.compile(r'^.*"partitions_assigned".*$', re.MULTILINE)
_TICK_S = 0.05
_PATIENCE_S = 120
_BURST_TURNS_PER_TICK = 40
_TICKS_PER_ALLOWANCE = 200


class StuckError(Exception):
    """The deployment did not recover in time."""


@contextmanager
def open_rig(options, folder):
    with ExitStack() as stack:
        servers = stack.enter_context(swept_folder())
        kafka, redis = KafkaServer(servers / "kafka"), RedisServer(servers / "redis")
        for server in (kafka, redis):
            stack.callback(server.kill)
            server.start()
        judge = stack.enter_context(ScriptedJudge(Script(options.seed), keep_requests=False))
        settings = judge.env | _SETTINGS | {"TMPDIR": str(servers)}  # a killed worker leaves its scratch
        deployment = Deployment(kafka.bootstrap, redis.url, "chaos", folder, settings)
        stack.callback(deployment.__exit__, None)  # the logs are kept, so it need not print them
        yield Rig(options, kafka, redis, judge.script, deployment)


class Rig:
    def __init__(self, options, kafka, redis, judge, deployment):
        self.kafka, self.redis, self.judge, self.deployment = kafka, redis, judge, deployment
        self.random = random.Random(f"rig {options.seed}")
        self.traffic = Traffic(options.seed, options.turns, PARTITIONS)
        self.workers = []  # those that should be in the group
        self.bad_exits = []
        self._command = _BROKEN_WORKER if options.break_acks else None
        self._allowance = 0
        self._turns_per_tick = 0

    def start_worker(self):
        name = f"worker-{len(self.deployment.workers)}"
        worker = self.deployment.start_worker(self._command, OPENAI_API_KEY=name)
        worker.name = name
        self.workers.append(worker)
        return worker

    def kill_worker(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def stop_worker(self, worker):
        self.workers.remove(worker)
        worker.process.terminate()
        self.wait_until(lambda: not worker.running, f"{worker.name} to stop")
        if worker.process.returncode:
            self.bad_exits.append(f"{worker.name} ended with {worker.process.returncode} on SIGTERM")

    def snapshot_redis(self, name):
        self.deployment.redis.save()
        (self.redis.directory / "dump.rdb").replace(self.redis.directory / f"{name}.snapshot")

    def roll_redis_back(self, name):
        self.redis.kill()
        shutil.rmtree(self.redis.directory / "appendonlydir")
        # Redis takes a snapshot under this name as the base of a new append-only file.
        shutil.copy(self.redis.directory / f"{name}.snapshot", self.redis.directory / "appendonly.aof")
        self.redis.start()

    def allow(self, turns):
        """These go out bit by bit during every wait, so that traffic goes on throughout a fault."""
        self._allowance, self._turns_per_tick = turns, max(1, turns // _TICKS_PER_ALLOWANCE)

    def send(self, turns=None):
        """By default, all that is allowed."""
        turns = self._allowance if turns is None else min(turns, self._allowance)
        self._allowance -= turns
        self.traffic.send(self.deployment, turns)

    def load(self, worker):
        """Sends a burst, and returns as soon after it as the worker has a turn with the judge."""
        for _ in range(round(self._allowance * self.random.uniform(0.3, 0.5) / _BURST_TURNS_PER_TICK)):
            time.sleep(_TICK_S)
            self.send(_BURST_TURNS_PER_TICK)
        self.wait_until(lambda: self.judge.in_flight[worker.name], f"{worker.name} to ask the judge")

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= end, "time to pass")

    def wait_until(self, condition, what):
        give_up_at = time.monotonic() + _PATIENCE_S
        while not condition():
            if time.monotonic() > give_up_at:
                raise StuckError(f"waited {_PATIENCE_S} s for {what}")
            for worker in [worker for worker in self.workers if not worker.running]:
                self.bad_exits.append(f"{worker.name} ended by itself with {worker.process.returncode}")
                self.workers.remove(worker)
                self.start_worker()
            self.send(self._turns_per_tick)
            time.sleep(_TICK_S)

    def wait_for_group(self):
        """Until the workers, and only they, share the partitions."""

        def shared():
            shares = [_partitions_of(worker) for worker in self.workers]
            return all(shares) and sorted(n for share in shares for n in share) == list(range(PARTITIONS))

        self.wait_until(shared, "the workers to share the partitions")

    def wait_for_backlog(self, at_most):
        def small():
            with suppress(confluent_kafka.KafkaException):  # the broker is still coming back
                committed = self.deployment.committed_offsets()  # first, as forwarding moves the end
                return self._end_offsets() - committed <= at_most

        self.wait_until(small, f"a backlog of {at_most} records at most")

    def finish(self):
        """Waits until nothing is left to do, and stops the workers."""
        self.wait_for_backlog(0)
        self.wait_until(self._all_rescored, "the sessions that an outage hit to be rescored")
        self.wait_for_backlog(0)
        for worker in list(self.workers):
            self.stop_worker(worker)

    def history(self):
        for worker in self.deployment.workers:
            worker.kill()
        prefix, traffic = self.deployment.prefix, self.traffic
        topics = {topic: read_topic(self.kafka.bootstrap, f"{prefix}.{topic}") for topic in OUTPUT_TOPICS}
        return History(
            dict(traffic.sent), traffic.malformed, self.judge.questions, topics, self._verify_audit()
        )

    def _end_offsets(self):
        topic = f"{self.deployment.prefix}.turns"
        numbers = self.deployment.partitions("turns")  # also renews leader epochs, which a restart moves
        wanted = {confluent_kafka.TopicPartition(topic, number): OffsetSpec.latest() for number in numbers}
        return sum(end.result(30).offset for end in self.deployment.admin.list_offsets(wanted).values())

    def _all_rescored(self):
        actions = sorted(self.deployment.events("actions"), key=lambda action: action["seq"])
        reasons = {action["session_id"]: action["reasons"] for action in actions}
        return not any("judge_unavailable" in latest for latest in reasons.values())

    def _verify_audit(self):
        command = [*TURNWATCH, "audit", "verify", "kafka", "--json"]
        env = os.environ | self.deployment.env
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        try:
            return json.loads(done.stdout)
        except ValueError:
            return {"error": done.stderr[-200:]}


def _partitions_of(worker):
    lines = _ASSIGNED.findall(worker.log)
    return json.loads(lines[-1])["partitions"] if lines else []
