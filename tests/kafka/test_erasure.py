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
    assert erased == {"erased": ["a", "b", "c"], "unknown": [], "queued": []}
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
