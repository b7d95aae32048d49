"""Several workers, and producers that do not partition as we do."""

import asyncio
import json
import threading

from confluent_kafka.admin import NewPartitions

from stream_app.kafka.progress import Progress
from tests.support.commands import turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import score_by_marker, verdict

SESSIONS = [f"s{number}" for number in range(12)]


def send_round(deployment, number, **options):
    deployment.produce((turn(name, f"{name} {number}") for name in SESSIONS), **options)


def assert_histories_are_whole(deployment, judge, rounds):
    actions = deployment.actions(len(SESSIONS) * rounds)
    assert {name: [each["turn_index"] for each in events] for name, events in actions.items()} == {
        name: list(range(rounds)) for name in SESSIONS
    }
    for request in judge.requests:
        texts = [each["text"] for each in request.turns]
        assert texts == [f"{texts[0].split()[0]} {number}" for number in range(len(texts))]


def test_the_commit_never_passes_the_oldest_unfinished_record():
    progress = Progress()
    assert progress.committable() is None
    first, second, third = (progress.start(offset) for offset in (10, 11, 15))
    progress.finish(third)
    progress.finish(second)
    assert progress.committable() == 10
    progress.finish(first)
    assert progress.committable() == 16


def test_workers_join_and_leave_with_turns_in_flight(deployment, judge):
    judge.delay_s = 0.3
    first = deployment.start_worker().ready()
    second = deployment.start_worker()
    rounds = 0

    def keep_sending_until(condition):
        nonlocal rounds
        while not condition():
            assert second.running
            deployment.actions(len(SESSIONS) * (rounds - 1))
            send_round(deployment, rounds)
            rounds += 1

    keep_sending_until(lambda: "partitions_assigned" in second.log)
    first.process.terminate()
    keep_sending_until(lambda: second.log.count("partitions_assigned") > 1)

    assert first.process.wait(60) == 0
    assert_histories_are_whole(deployment, judge, rounds)


def test_a_worker_paused_past_its_timeout_cannot_undo_a_termination(deployment, judge):
    answer_now = threading.Event()

    async def harmless_but_late(request):
        while not answer_now.is_set():
            await asyncio.sleep(0.02)
        return verdict(0.01)

    judge.script = harmless_but_late
    sleeper = deployment.start_worker().ready()
    deployment.produce([turn("s", "risk=0.99")])
    wait_until(lambda: judge.in_flight)
    sleeper.pause()
    judge.script = score_by_marker
    answer_now.set()

    deployment.start_worker()
    assert deployment.actions(1)["s"][0]["action"] == "terminate"
    sleeper.resume()
    sleeper.wait_for_log("partitions_assigned", times=2)
    deployment.produce([turn("s")])

    assert [each["action"] for each in deployment.actions(2)["s"]] == ["terminate", "terminate"]
    decisions = [event for event in deployment.events("audit") if event["type"] == "decision"]
    assert {event["decision"]["standing"]["action"] for event in decisions} == {"terminate"}


def test_keyless_and_differently_hashed_records_keep_a_history_whole(deployment, judge):
    deployment.start_worker().ready()
    for number in range(4):
        send_round(deployment, number, partitioner="consistent_random")  # librdkafka's default, CRC32
    deployment.actions(len(SESSIONS) * 4)
    for number in range(4, 7):
        send_round(deployment, number, keyed=False, partition=number % 3)
        deployment.actions(len(SESSIONS) * (number + 1))

    assert_histories_are_whole(deployment, judge, 7)
    forwarded = [record for record in deployment.records("turns") if record.headers()]
    assert (
        len(SESSIONS) * 2 < len(forwarded) == len({dict(r.headers())["turnwatch-origin"] for r in forwarded})
    )


def test_added_partitions_move_no_session(deployment, judge):
    worker = deployment.start_worker().ready()
    send_round(deployment, 0)
    deployment.actions(len(SESSIONS))
    grown = [NewPartitions(f"{deployment.prefix}.{topic}", 7) for topic in ("turns", "audit", "evidence")]
    for change in deployment.admin.create_partitions(grown).values():
        change.result(30)
    wait_until(lambda: len(deployment.partitions("turns")) == 7)

    send_round(deployment, 1, partition=6, **{"client.id": "sees the new partitions"})
    deployment.actions(len(SESSIONS) * 2)
    assert worker.stop() == 0
    deployment.empty_redis()
    deployment.start_worker()
    send_round(deployment, 2, **{"client.id": "sees the new partitions"})

    assert_histories_are_whole(deployment, judge, 3)
    assert {json.loads(record.value()).get("partitions", 3) for record in deployment.records("audit")} == {3}
