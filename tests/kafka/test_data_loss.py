"""Redis or Kafka goes away, or comes back with less than it had."""

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tests.support.commands import turn
from tests.support.deployment import Deployment, wait_until

OPENING = [turn("ended", "risk=0.99"), turn("held", "risk=0.85"), turn("plain", "first words")]
FOLLOW_UP = [turn("ended"), turn("held"), turn("plain", "last words")]


def open_reviews(deployment):
    keys = [key for key in deployment.redis_keys() if key.endswith(b":filed")]
    return sorted(name for key in keys for name in deployment.redis.hkeys(key))


def assert_nothing_was_forgotten(deployment, judge):
    actions = deployment.actions(6)
    assert {name: [(each["seq"], each["action"]) for each in events] for name, events in actions.items()} == {
        "ended": [(1, "terminate"), (2, "terminate")],
        "held": [(1, "human_review"), (2, "human_review")],
        "plain": [(1, "continue"), (2, "continue")],
    }
    (last,) = {
        tuple(t["text"] for t in r.turns) for r in judge.requests if r.turns[-1]["text"] == "last words"
    }
    assert last == ("first words", "last words")
    assert open_reviews(deployment) == [b'[null,"ended"]', b'[null,"held"]']
    assert deployment.events("dead-letters") == []


def open_sessions(deployment):
    deployment.produce(OPENING)
    deployment.actions(3)
    wait_until(lambda: deployment.committed_offsets() == 3)


def test_an_idle_worker_refills_an_emptied_redis(deployment, judge):
    deployment.start_worker().ready()
    open_sessions(deployment)
    deployment.empty_redis()

    wait_until(lambda: len(open_reviews(deployment)) == 2, "the reviews to return")
    deployment.produce(FOLLOW_UP)
    assert_nothing_was_forgotten(deployment, judge)


def test_a_new_worker_rebuilds_an_emptied_redis(deployment, judge):
    worker = deployment.start_worker().ready()
    open_sessions(deployment)
    assert worker.stop() == 0
    deployment.empty_redis()

    deployment.start_worker()
    deployment.produce(FOLLOW_UP)
    assert_nothing_was_forgotten(deployment, judge)
    assert len(deployment.records("actions")) == 6


def test_a_rollback_under_a_running_worker_is_noticed(deployment, judge):
    deployment.start_worker(TURNWATCH_CACHE_MIB="0").ready()
    wait_until(lambda: sum(deployment.redis.hexists(key, "bookmark") for key in deployment.redis_keys()) == 3)
    snapshot = {key: deployment.redis.dump(key) for key in deployment.redis_keys()}
    open_sessions(deployment)
    with deployment.redis.pipeline() as rollback:
        rollback.delete(*deployment.redis_keys())
        for key, value in snapshot.items():
            rollback.restore(key, 0, value)
        rollback.execute()

    deployment.produce(FOLLOW_UP)
    assert_nothing_was_forgotten(deployment, judge)


def test_turns_wait_while_redis_is_down(kafka, own_redis, prefix, tmp_path, judge):
    with Deployment(kafka, own_redis.url, prefix, tmp_path, judge.env) as deployment:
        worker = deployment.start_worker().ready()
        open_sessions(deployment)
        own_redis.kill()
        deployment.produce(FOLLOW_UP)
        worker.wait_for_log("partition_interrupted", times=6)
        assert len(deployment.records("actions")) == 3

        own_redis.start()
        assert_nothing_was_forgotten(deployment, judge)


def test_a_broker_that_dies_with_turns_in_flight_loses_none(own_kafka, redis_url, prefix, tmp_path, judge):
    with Deployment(own_kafka.bootstrap, redis_url, prefix, tmp_path, judge.env) as deployment:
        worker = deployment.start_worker().ready()
        open_sessions(deployment)
        judge.delay_s = 1
        deployment.produce(FOLLOW_UP)
        wait_until(lambda: judge.in_flight)
        own_kafka.kill()
        own_kafka.start()

        assert_nothing_was_forgotten(deployment, judge)
        wait_until(lambda: deployment.committed_offsets() == 6)
        assert worker.running


@pytest.mark.parametrize("loss", ["secret", "audit"])
def test_a_worker_that_cannot_read_its_history_refuses_to_start(deployment, judge, loss):
    worker = deployment.start_worker().ready()
    open_sessions(deployment)
    assert worker.stop() == 0

    if loss == "secret":
        refusal = deployment.run("worker", env={"TURNWATCH_SECRET": "another secret altogether"}, expect=2)
        assert "TURNWATCH_OTHER_SECRETS" in refusal.stderr
    else:
        for deletion in deployment.admin.delete_topics([f"{deployment.prefix}.audit"]).values():
            deletion.result(30)
        wait_until(lambda: not deployment.partitions("audit"))
        assert "The audit was lost" in deployment.run("worker", expect=2).stderr

        # The runbook's way out.
        deployment.redis.delete(*(key for key in deployment.redis_keys() if key.endswith(b":meta")))
        deployment.start_worker()
        deployment.produce(FOLLOW_UP)
        assert_nothing_was_forgotten(deployment, judge)


def test_a_trimmed_audit_does_not_rebuild_an_empty_redis_unasked(deployment):
    worker = deployment.start_worker(TURNWATCH_PARTITIONS="1").ready()
    open_sessions(deployment)
    assert worker.stop() == 0
    everything = TopicPartition(f"{deployment.prefix}.audit", 0, OFFSET_END)
    deployment.admin.delete_records([everything])[everything].result(30)
    deployment.empty_redis()
    assert "The audit was trimmed" in deployment.run("worker", expect=2).stderr

    deployment.start_worker(TURNWATCH_ACCEPT_TRIMMED_AUDIT="true")
    deployment.produce([turn("ended")])
    assert len(deployment.actions(4)["ended"]) == 2  # under a new seq, so the two do not conflict
