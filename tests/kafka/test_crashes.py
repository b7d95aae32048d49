"""A worker is killed at each point of the commit path, and its successor loses and contradicts nothing."""

import asyncio
import sys
from collections import Counter

import pytest

from tests.support import crashing_worker
from tests.support.commands import by_session, turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import score_by_marker

VICTIM = [turn("victim", "one"), turn("victim", "two risk=0.85"), turn("victim", "three")]


def crash_after(deployment, step):
    worker = deployment.start_worker([sys.executable, crashing_worker.__file__, step]).ready()
    deployment.produce(VICTIM)
    wait_until(lambda: not worker.running, "the crash")
    assert worker.process.returncode == -9, worker.log


def assert_victim_is_whole(deployment, judge):
    actions = deployment.actions(3)["victim"]
    assert [(each["turn_index"], each["action"]) for each in actions] == [
        (0, "continue"),
        (1, "human_review"),
        (2, "human_review"),
    ]
    wait_until(lambda: deployment.committed_offsets() == 3)
    for topic in ("risk-updates", "evidence", "audit"):
        events = [event for event in deployment.events(topic) if event["session_id"]]
        assert [event["seq"] for event in by_session(events)["victim"]] == [1, 2, 3]
    assert [each["text"] for each in judge.requests[-1].turns] == [each["content"] for each in VICTIM]


@pytest.mark.parametrize("step", crashing_worker.STEPS)
def test_a_crash_after_any_step_repeats_only_identical_events(deployment, judge, step):
    crash_after(deployment, step)
    deployment.start_worker()

    assert_victim_is_whole(deployment, judge)
    assert len(judge.requests) == 3


@pytest.mark.parametrize(("step", "judge_calls"), [("evidence", 4), ("audit", 3)])
def test_a_crash_that_also_empties_redis_loses_nothing(deployment, judge, step, judge_calls):
    crash_after(deployment, step)
    deployment.empty_redis()
    deployment.start_worker()

    actions = deployment.actions(3)["victim"]
    assert [each["action"] for each in actions] == ["continue", "human_review", "human_review"]
    assert len(judge.requests) == judge_calls
    assert [each["text"] for each in judge.requests[-1].turns] == [each["content"] for each in VICTIM]


def test_the_oldest_turn_survives_a_kill_while_it_is_with_the_judge(deployment, judge):
    async def hang_on_the_oldest(request):
        if request.turns[-1]["text"].startswith("oldest"):
            await asyncio.Event().wait()
        return score_by_marker(request)

    judge.script = hang_on_the_oldest
    worker = deployment.start_worker(TURNWATCH_PARTITIONS="1").ready()
    deployment.produce(
        [turn("before"), turn("slow", "oldest risk=0.85"), *(turn(f"s{n}") for n in range(30))]
    )
    assert "slow" not in deployment.actions(31)
    wait_until(lambda: deployment.committed_offsets() == 1)
    worker.kill()

    judge.script = score_by_marker
    deployment.start_worker()
    assert deployment.actions(32)["slow"][0]["action"] == "human_review"
    wait_until(lambda: deployment.committed_offsets() == 32)
    asked = Counter(request.turns[-1]["text"] for request in judge.requests)
    assert asked == {"hello": 31, "oldest risk=0.85": 2}
    assert len(deployment.records("actions")) == 32
