import pytest

from tests.support.deployment import Deployment
from tests.support.scripted_judge import ScriptedJudge


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server


@pytest.fixture
def deployment(kafka, redis_url, prefix, tmp_path, judge):
    with Deployment(kafka, redis_url, prefix, tmp_path, judge.env) as running:
        yield running
