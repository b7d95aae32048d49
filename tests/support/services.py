"""The Kafka and Redis servers of one test run: shared by its xdist workers, and always stopped.

Each run has a folder for its servers and a sweeper, which is this file run as a program. The sweeper waits
for the run to close a pipe, which also happens when pytest is killed, and then ends all that the folder
records.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from deploy.local import KafkaServer, LaunchError, RedisServer
from deploy.local.kafka import SINGLE_NODE_PROPERTIES
from deploy.local.process import PID_FILE, BackgroundProcess

REPOSITORY = Path(__file__).resolve().parents[2]
KAFKA_IMAGE = "confluentinc/cp-kafka:7.9.0"
REDIS_IMAGE = "redis:8"
RUN_LABEL = "turnwatch.test-run"
USED_DOCKER = "used-docker"


@contextmanager
def swept_folder():
    """A temporary folder. Servers under it end with the block, or with this process."""
    folder = Path(tempfile.mkdtemp(prefix="turnwatch-services-"))
    command = [sys.executable, "-m", "tests.support.services", folder]
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def required(what):
    """Turns a server that cannot be had into a loud skip, or into a failure in CI."""
    try:
        yield
    except LaunchError as error:
        message = f"NOT TESTED, because {what} could not be started. {error}"
    else:
        return
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    warnings.warn(message, stacklevel=1)
    pytest.skip(message)


def shared_kafka(folder):
    return _once(
        folder / "kafka.address",
        lambda: _in_docker(folder, _kafka_container) or KafkaServer(folder / "kafka").start().bootstrap,
    )


def shared_redis(folder):
    return _once(
        folder / "redis.address",
        lambda: _in_docker(folder, _redis_container) or RedisServer(folder / "redis").start().url,
    )


def _once(address_file, start):
    with FileLock(address_file.with_suffix(".lock")):
        if not address_file.exists():
            address_file.write_text(start())
        return address_file.read_text()


def _in_docker(folder, start_container):
    """The address of a new container, or None where Docker cannot run one."""
    from testcontainers.core.config import testcontainers_config
    from testcontainers.core.docker_client import DockerClient, get_docker_host

    if not (get_docker_host() or Path("/var/run/docker.sock").exists()):
        return None
    # Ryuk would remove a container when the xdist worker that started it ends, under the other workers.
    testcontainers_config.ryuk_disabled = True
    try:
        DockerClient().client.ping()
        (folder / USED_DOCKER).touch()
        return start_container({RUN_LABEL: folder.name})
    except Exception as error:  # Docker, its HTTP client and testcontainers each raise their own
        warnings.warn(f"Docker gave no container, so the local launcher is used: {error}", stacklevel=1)
        return None


def _kafka_container(labels):
    from testcontainers.community.kafka import KafkaContainer

    container = _on_loopback(KafkaContainer(KAFKA_IMAGE, labels=labels).with_kraft())
    for key, value in SINGLE_NODE_PROPERTIES.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", value)
    return container.start(timeout=120).get_bootstrap_server()


def _redis_container(labels):
    from testcontainers.community.redis import RedisContainer

    container = _on_loopback(RedisContainer(REDIS_IMAGE, labels=labels)).start()
    return f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(container.port)}/0"


def _on_loopback(container):
    # Docker publishes on every interface unless it is given one.
    container.ports = dict.fromkeys(container.ports, ("127.0.0.1", None))
    return container


def _sweep(folder):
    for pid_file in folder.rglob(PID_FILE):
        BackgroundProcess(pid_file.parent).kill()
    if (folder / USED_DOCKER).exists():
        from testcontainers.core.docker_client import DockerClient

        ours = {"label": f"{RUN_LABEL}={folder.name}"}
        for container in DockerClient().client.containers.list(all=True, filters=ours):
            container.remove(force=True, v=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    sys.stdin.read()
    _sweep(Path(sys.argv[1]))
