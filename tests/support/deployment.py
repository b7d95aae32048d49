"""Worker processes on real Kafka and Redis, seen from outside through another Kafka client."""

import json
import os
import signal
import subprocess
import time

import confluent_kafka
import redis
from confluent_kafka.admin import AdminClient

from tests.support.commands import SECRET, TURNWATCH, by_session, turnwatch

QUIET = {"log_level": 0}


def wait_until(condition, what="the condition", timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class WorkerProcess:
    def __init__(self, command, env, log_file):
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=log_file.parent)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def wait_for_log(self, text, times=1):
        def seen():
            running = self.running
            found = self.log.count(text) >= times
            assert found or running, self.log
            return found

        wait_until(seen, f"{text!r} in {self.log_file}")
        return self

    def ready(self):
        return self.wait_for_log("partitions_assigned")

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns the exit code."""
        self.process.terminate()
        return self.process.wait(60)


class Deployment:
    """One prefix. `settings` are environment variables for every command."""

    def __init__(self, kafka, redis_url, prefix, folder, settings=None):
        self.kafka, self.prefix, self.folder = kafka, prefix, folder
        self.env = {
            "TURNWATCH_KAFKA": kafka,
            "TURNWATCH_REDIS_URL": redis_url,
            "TURNWATCH_PREFIX": prefix,
            "TURNWATCH_SECRET": SECRET,
            "TURNWATCH_PARTITIONS": "3",
            "TURNWATCH_GROUP_TIMEOUT_S": "6",
        } | (settings or {})
        self.redis = redis.Redis.from_url(redis_url)
        self.admin = AdminClient({"bootstrap.servers": kafka, **QUIET})
        self.workers = []
        self._producers = {}
        self._readers = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.kill()
            if exception[0]:
                print(f"--- {worker.log_file}\n{worker.log[-3000:]}")
        for consumer, _, _ in self._readers.values():
            consumer.close()
        self.redis.close()

    def start_worker(self, command=None, **settings):
        log_file = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(
            WorkerProcess(command or [*TURNWATCH, "worker"], os.environ | self.env | settings, log_file)
        )
        return self.workers[-1]

    def run(self, *arguments, env=None, **options):
        return turnwatch(*arguments, env=self.env | (env or {}), **options)

    def produce(self, events, *, keyed=True, topic="turns", partition=None, **config):
        """Events are dicts or bytes. Keys are hashed as Java does, unless `config` names a partitioner."""
        config = {"partitioner": "murmur2_random", "enable.idempotence": True} | config
        name = json.dumps(config)
        if name not in self._producers:
            base = {"bootstrap.servers": self.kafka, "message.max.bytes": 10_000_000, **QUIET}
            self._producers[name] = confluent_kafka.Producer(base | config)
        producer, failures = self._producers[name], []
        for number, event in enumerate(events, 1):
            is_dict = isinstance(event, dict)
            producer.produce(
                f"{self.prefix}.{topic}",
                json.dumps(event) if is_dict else event,
                key=event["session_id"] if keyed and is_dict else None,
                partition=-1 if partition is None else partition,
                on_delivery=lambda error, _: error and failures.append(error),
            )
            if number % 20_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0 and not failures, failures

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(f"{self.prefix}.{topic}")
        return sorted(found.partitions) if found else []

    def records(self, topic):
        """Every Kafka message of the topic, up to its present end."""
        if topic not in self._readers:
            config = {"bootstrap.servers": self.kafka, "group.id": "unused", "enable.auto.commit": False}
            self._readers[topic] = (
                confluent_kafka.Consumer(config | QUIET | {"fetch.wait.max.ms": 20}),
                [],
                {},
            )
        consumer, records, positions = self._readers[topic]
        name = f"{self.prefix}.{topic}"
        for number in set(self.partitions(topic)) - set(positions):
            consumer.incremental_assign(
                [confluent_kafka.TopicPartition(name, number, confluent_kafka.OFFSET_BEGINNING)]
            )
            positions[number] = 0
        for number in positions:
            try:
                start, end = consumer.get_watermark_offsets(confluent_kafka.TopicPartition(name, number), 30)
            except confluent_kafka.KafkaException:  # a new partition has no leader yet
                continue
            while max(start, positions[number]) < end:
                for record in consumer.consume(5000, 0.02):
                    if not record.error():
                        records.append(record)
                        positions[record.partition()] = record.offset() + 1
        return records

    def events(self, topic):
        return [json.loads(record.value()) for record in self.records(topic) if record.value()]

    def actions(self, at_least=0):
        """Waits for that many distinct actions, and returns them by session."""

        def enough():
            sessions = by_session(self.events("actions"))
            return [sessions] if sum(map(len, sessions.values())) >= at_least else None

        return wait_until(enough, f"{at_least} actions")[0]

    def committed_offsets(self):
        """The group's committed offsets, summed over the partitions."""
        # A new client, because librdkafka's old one can wait for ever on a coordinator that has restarted.
        admin = AdminClient({"bootstrap.servers": self.kafka, **QUIET})
        request = confluent_kafka.ConsumerGroupTopicPartitions(self.prefix)
        found = admin.list_consumer_group_offsets([request])[self.prefix].result(30)
        return sum(max(0, partition.offset) for partition in found.topic_partitions)

    def redis_keys(self):
        return list(self.redis.scan_iter(f"{self.prefix}:*", count=10_000))

    def empty_redis(self):
        """All of this prefix at one stroke, as other tests may share the server."""
        script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end"
        self.redis.eval(script, 0, f"{self.prefix}:*")
