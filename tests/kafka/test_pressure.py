"""The judge is away, or there is more work than the worker can hold."""

import asyncio
import threading

from stream_app.model import limits
from tests.support.commands import turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import HttpError, score_by_marker


def latest(deployment):
    return {name: events[-1] for name, events in deployment.actions().items()}


def held_until(release, only=""):
    async def script(request):
        while only in request.turns[-1]["text"] and not release.is_set():
            await asyncio.sleep(0.02)
        return score_by_marker(request)

    return script


def test_an_outage_opens_no_review_and_is_rescored_even_across_a_restart(deployment, judge):
    sessions = 300
    judge.script = lambda request: HttpError(500)
    worker = deployment.start_worker().ready()
    deployment.produce(turn(f"s{n}", "risk=0.5" if n == 0 else "hello") for n in range(sessions))

    during = [event for events in deployment.actions(sessions).values() for event in events]
    assert {(event["action"], event["routing"]) for event in during} == {("restrict_tools", "allow")}
    assert len(judge.requests) < sessions / 2
    assert worker.stop() == 0
    deployment.empty_redis()

    judge.script = score_by_marker
    deployment.start_worker()
    wait_until(lambda: all(event["action"] != "restrict_tools" for event in latest(deployment).values()))
    assert {name for name, event in latest(deployment).items() if event["action"] != "continue"} == {"s0"}
    assert not any(event["action"] == "human_review" for event in deployment.events("actions"))


def test_a_backlog_pauses_consumption_and_restricts_no_one(deployment, judge):
    release = threading.Event()
    judge.script = held_until(release)
    worker = deployment.start_worker(TURNWATCH_MAX_IN_FLIGHT="10", TURNWATCH_PARTITIONS="1").ready()
    deployment.produce([turn(f"s{n}") for n in range(10)], **{"linger.ms": 200})
    wait_until(lambda: judge.in_flight == 10)
    deployment.produce(turn(f"s{n}") for n in range(10, 4000))

    # A drain finishes what the worker had taken, so it shows how much that was.
    worker.process.terminate()
    worker.wait_for_log("worker_draining")
    release.set()
    assert worker.process.wait(60) == 0
    actions = deployment.events("actions")
    assert 10 <= len(actions) <= 2010
    assert {event["action"] for event in actions} == {"continue"}


def test_a_flood_is_restricted_then_read_whole_while_others_move(deployment, judge):
    release, flood = threading.Event(), 3 * limits.FLOOD_BACKLOG
    judge.script = held_until(release, only="flood")
    deployment.start_worker(TURNWATCH_PARTITIONS="1").ready()
    deployment.produce([*(turn("flooder", f"flood {n}") for n in range(flood)), turn("bystander")])
    assert deployment.actions(1)["bystander"][0]["action"] == "continue"
    release.set()

    actions = deployment.actions(flood + 1)["flooder"]
    assert (actions[flood // 2]["action"], actions[flood // 2]["reasons"]) == ("restrict_tools", ["flood"])
    assert actions[-1]["action"] == "continue"
    assert len(judge.requests) < 20
    read = {each["text"] for request in judge.requests for each in request.turns}
    assert read >= {f"flood {n}" for n in range(flood)}
