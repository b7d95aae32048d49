"""Fixtures for the whole suite: real servers, and an environment free of the developer's settings."""

import os
import shutil
import signal
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from deploy.local import KafkaServer, RedisServer
from tests.support.services import required, shared_kafka, shared_redis, swept_folder

settings.register_profile("turnwatch", derandomize=True, deadline=None, database=None)
settings.load_profile("turnwatch")

SERVICES_FOLDER = pytest.StashKey[Path]()


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[SERVICES_FOLDER] = Path(config.workerinput["services_folder"])
        return
    # A run in the background ignores Ctrl-C, and so would the commands that tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    config.stash[SERVICES_FOLDER] = cleanup.enter_context(swept_folder())


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["services_folder"] = str(node.config.stash[SERVICES_FOLDER])


@contextmanager
def _clean_environment():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as data_dir:
        for name in [name for name in os.environ if name.upper().startswith(("TURNWATCH_", "OPENAI_"))]:
            patch.delenv(name)
        patch.setenv("TURNWATCH_DATA_DIR", data_dir)
        yield


@pytest.fixture(scope="session", autouse=True)
def clean_session_environment():
    """Covers module and session fixtures, which are set up before `clean_environment`."""
    with _clean_environment():
        yield


@pytest.fixture(autouse=True)
def clean_environment():
    with _clean_environment():
        yield


@pytest.fixture
def prefix():
    """A topic and key prefix that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def services_folder(pytestconfig):
    """A launcher server under this folder cannot outlive the test run."""
    return pytestconfig.stash[SERVICES_FOLDER]


@pytest.fixture(scope="session")
def kafka(services_folder):
    """The bootstrap address of the broker that all tests share. Use it with `prefix`."""
    with required("Kafka"):
        return os.environ.get("TEST_KAFKA") or shared_kafka(services_folder)


@pytest.fixture(scope="session")
def redis_url(services_folder):
    """The Redis that all tests share. Use it with `prefix`, and never flush it."""
    with required("Redis"):
        return os.environ.get("TEST_REDIS_URL") or shared_redis(services_folder)


@pytest.fixture(scope="session")
def secure_kafka(services_folder):
    """A shared `KafkaServer` that also has SSL and SASL_SSL listeners."""
    with required("Kafka with TLS"):
        return KafkaServer(services_folder / "secure-kafka", secure=True).start()


@pytest.fixture
def own_kafka(services_folder):
    """A running `KafkaServer` that this test may kill and restart."""
    yield from _private(KafkaServer, services_folder)


@pytest.fixture
def own_redis(services_folder):
    """A running `RedisServer` that this test may flush, kill and restart."""
    yield from _private(RedisServer, services_folder)


def _private(server_type, services_folder):
    server = server_type(tempfile.mkdtemp(dir=services_folder))
    with required(server.name):
        server.start()
    yield server
    server.kill()
    shutil.rmtree(server.directory)
