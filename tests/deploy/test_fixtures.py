import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from deploy.local import LaunchError
from tests.support.services import REPOSITORY, required


def run_pytest(tmp_path, source, *arguments, **environment):
    (tmp_path / "test_inner.py").write_text(source)
    inherited = {name: value for name, value in os.environ.items() if name != "TEST_REDIS_URL"}
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", *arguments],
        cwd=tmp_path,
        env={**inherited, "PYTHONPATH": str(REPOSITORY), **environment},
        capture_output=True,
        text=True,
    )


@pytest.mark.usefixtures("own_redis")
def test_xdist_workers_share_one_redis_and_see_none_of_the_developers_settings(tmp_path):
    source = """
import os, pathlib

def test_inner(redis_url, services_folder, worker_id):
    assert [name for name in os.environ if name.startswith(("TURNWATCH", "OPENAI"))] == ["TURNWATCH_DATA_DIR"]
    pathlib.Path(worker_id).write_text(f"{redis_url} {services_folder}")
"""
    result = run_pytest(tmp_path, source, "-n2", "--dist=each", TURNWATCH_PREFIX="mine", OPENAI_API_KEY="key")

    assert result.returncode == 0, result.stdout
    seen = (tmp_path / "gw0").read_text()
    assert seen == (tmp_path / "gw1").read_text()
    assert not Path(seen.partition(" ")[2]).exists()


@pytest.mark.usefixtures("own_redis")
def test_servers_end_even_when_pytest_is_killed(tmp_path):
    source = """
import os, pathlib, signal

def test_inner(own_redis):
    pathlib.Path("server").write_text(f"{own_redis.port} {own_redis.directory}")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert run_pytest(tmp_path, source).returncode == -9

    port, _, directory = (tmp_path / "server").read_text().partition(" ")
    while Path(directory).exists():
        time.sleep(0.02)
    # Binding works only once the server has let go of its port.
    with socket.create_server(("127.0.0.1", int(port))) as freed:
        assert freed.getsockname()[1] == int(port)


def test_a_missing_server_skips_with_a_warning(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    with pytest.warns(match="no Java"), pytest.raises(pytest.skip.Exception), required("Kafka"):
        raise LaunchError("no Java")


def test_a_missing_server_fails_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(BaseException, match="no Java") as outcome, required("Kafka"):
        raise LaunchError("no Java")
    assert outcome.type is pytest.fail.Exception
