import pytest

from tests.cli.in_process import Scored
from tests.support.scripted_judge import ScriptedJudge


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server


@pytest.fixture
def score(tmp_path, judge):
    def score(items, *options, env=None, expect=0):
        return Scored(tmp_path, items, *options, env=judge.env | (env or {}), expect=expect)

    return score
