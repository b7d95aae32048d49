import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deploy.local import LaunchError, jars, programs
from deploy.local.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def put(name, script):
        program = tmp_path / name
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return program

    return put


def test_a_half_finished_download_is_thrown_away():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", interrupted)
    folder = cached("tool", lambda folder: (folder / "whole").touch())

    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_callers_at_the_same_time_share_one_finished_download():
    fills = []

    def slow(folder):
        fills.append(folder)
        time.sleep(0.1)
        (folder / "whole").touch()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: (cached("tool", slow) / "whole").exists(), range(4)))
    assert len(fills) == 1


@pytest.mark.parametrize(
    ("script", "usable"),
    [
        ("""echo 'openjdk version "17.0.15" 2025-04-15' >&2""", True),
        ("""echo 'Picked up JAVA_TOOL_OPTIONS: -Xss1m' >&2; echo 'java version "25"' >&2""", True),
        ("""echo 'openjdk version "11.0.2" 2019-01-15' >&2""", False),
        ("""echo 'java version "1.8.0_402"' >&2""", False),
        ("echo 'Unable to locate a Java Runtime.' >&2; exit 1", False),
    ],
)
def test_java_on_path_is_used_only_from_version_17(put_on_path, script, usable):
    from_conda = cached("openjdk", lambda folder: None) / "bin" / "java"
    on_path = put_on_path("java", script)
    assert programs.java() == (on_path if usable else from_conda)


def test_a_maven_failure_is_quoted(put_on_path):
    put_on_path("java", """echo 'java version "21"'; echo 'java.home = /opt/java'""")
    put_on_path("mvn", "echo '[ERROR] Could not transfer artifact'; exit 1")
    with pytest.raises(LaunchError, match=r"(?s)Fetching Kafka.*Could not transfer artifact"):
        jars.kafka_classpath()
