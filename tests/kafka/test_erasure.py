"""`turnwatch erase` on Kafka and Redis."""

import json

from tests.support.commands import turn
from tests.support.deployment import wait_until


def stored_text(deployment):
    keys = [key for key in deployment.redis_keys() if b":text:" in key]
    return b"".join(value for key in keys for value in deployment.redis.hvals(key))


def compacted_evidence(deployment):
    """What Kafka keeps once it has compacted the topic."""
    newest = {record.key(): record.value() for record in deployment.records("evidence")}
    return b"".join(filter(None, newest.values()))


def test_erased_text_stays_gone_and_restrictions_stay(deployment, judge):
    worker = deployment.start_worker().ready()
    deployment.produce(
        [
            turn("a", "private-a risk=0.99", actor_id="person"),
            turn("b", "private-b risk=0.75", actor_id="person"),
            turn("c", "private-c"),
            turn("kept", "kept-words", actor_id="someone else"),
        ]
    )
    deployment.actions(4)
    wait_until(lambda: stored_text(deployment).count(b"private") == 3)

    erased = json.loads(deployment.run("erase", "c", "--actor", "person", "--json").stdout)
    assert erased == {"erased": ["a", "b", "c"], "unknown": [], "queued": [], "caught_up": True}
    wait_until(lambda: b"private" not in stored_text(deployment))
    assert b"private" not in compacted_evidence(deployment)

    # The worst redelivery: the store is rebuilt, and the whole turns topic is read again.
    assert worker.stop() == 0
    deployment.empty_redis()
    deployment.admin.delete_consumer_groups([deployment.prefix])[deployment.prefix].result(30)
    deployment.start_worker()
    deployment.produce([turn("a", "later"), turn("b", "later")])

    actions = deployment.actions(9)
    assert [each["action"] for each in actions["a"]] == ["terminate"] * 3
    assert [each["action"] for each in actions["b"]] == ["restrict_tools"] * 3
    assert [each["text"] for each in judge.requests[-1].turns] == ["later"]
    wait_until(lambda: deployment.committed_offsets() == 9)
    for remains in (stored_text(deployment), compacted_evidence(deployment)):
        assert b"private" not in remains and b"kept-words" in remains
    assert json.loads(deployment.run("audit", "verify", "kafka", "--json").stdout)["ok"]


def test_erasure_waits_for_turns_that_are_still_on_their_way(deployment):
    assert "TURNWATCH_PREFIX" in deployment.run("erase", "a", expect=2).stderr
    assert deployment.start_worker().ready().stop() == 0
    for number in range(3):
        deployment.produce([turn("a", "private", actor_id="person")], keyed=False, partition=number)
    assert "Run this again" in deployment.run("erase", "--actor", "person", "--wait", 1, expect=1).stderr

    deployment.start_worker()
    assert json.loads(deployment.run("erase", "--actor", "person", "--json").stdout)["erased"] == ["a"]
    assert b"private" not in stored_text(deployment) + compacted_evidence(deployment)
    wrong = {"TURNWATCH_SECRET": "another secret altogether"}
    assert "TURNWATCH_SECRET" in deployment.run("erase", "a", env=wrong, expect=2).stderr
    assert "session_id" in deployment.run("erase", "", expect=2).stderr
