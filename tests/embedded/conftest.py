import pytest

from tests.cli.every_outcome import script
from tests.support.commands import SECRET
from tests.support.scripted_judge import ScriptedJudge


@pytest.fixture(autouse=True)
def judge(clean_environment, monkeypatch):
    with ScriptedJudge(script) as server:
        for name, value in (server.env | {"TURNWATCH_SECRET": SECRET}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"
