import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient
from redis import Redis

from deploy.local import KafkaServer, RedisServer
from deploy.local.jars import kafka_classpath
from deploy.local.programs import redis_server
from tests.support.services import REPOSITORY, required


@pytest.fixture
def directory(services_folder):
    with required("Kafka or Redis"):
        kafka_classpath()
        redis_server()
    return Path(tempfile.mkdtemp(dir=services_folder))


def services(command, directory):
    arguments = [sys.executable, "-m", "deploy.local", command, "--directory", directory]
    return subprocess.run(arguments, cwd=REPOSITORY, capture_output=True, text=True)


def pids(directory):
    return KafkaServer(directory / "kafka").pid, RedisServer(directory / "redis").pid


def test_servers_outlive_start_are_not_started_twice_and_end_with_stop(directory):
    assert services("start", directory).returncode == 0
    started, written = pids(directory), (directory / "env").read_text()
    settings = dict(line.split("=") for line in written.splitlines())
    with Redis.from_url(settings["TURNWATCH_REDIS_URL"]) as client:
        assert client.ping()
    assert AdminClient({"bootstrap.servers": settings["TURNWATCH_KAFKA"]}).list_topics(timeout=60).brokers

    assert services("start", directory).returncode == 0
    assert (pids(directory), (directory / "env").read_text()) == (started, written)

    assert services("stop", directory).stdout == "Kafka stopped.\nRedis stopped.\n"
    assert pids(directory) == (None, None)
    assert not (directory / "env").exists()
    assert services("stop", directory).stdout == "Kafka was not running.\nRedis was not running.\n"


def test_a_failed_start_says_why_and_leaves_nothing_running(directory):
    (directory / "kafka").write_text("a file where the folder belongs")

    result = services("start", directory)

    assert result.returncode == 1
    assert result.stderr.startswith("Could not start the services.")
    assert str(directory / "kafka") in result.stderr
    assert RedisServer(directory / "redis").pid is None
    assert not (directory / "env").exists()
