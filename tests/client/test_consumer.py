"""The policy engine's consumer, on real Kafka."""

import asyncio
import json
import ssl
import threading
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from hypothesis import given
from hypothesis import strategies as st

from stream_app.client import Action
from stream_app.client.kafka import UnreadableActionError, follow_actions
from stream_app.client.results import read
from stream_app.client.seen import Novelty, Seen
from tests.client.wire import action
from tests.support.deployment import QUIET
from tests.support.loopback import eventually

HOUR_S = 3600
QUICK = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 200, "fetch_max_wait_ms": 50}


def hours_ago(hours):
    return datetime.fromtimestamp(time.time() - hours * HOUR_S, UTC).isoformat()


class Topic:
    def __init__(self, kafka, prefix):
        self.name, self.options = f"{prefix}.actions", {"bootstrap_servers": kafka, "prefix": prefix}
        self.admin = AdminClient({"bootstrap.servers": kafka, **QUIET})
        self.admin.create_topics([NewTopic(self.name, 2)])[self.name].result(30)
        self.producer = confluent_kafka.Producer({"bootstrap.servers": kafka, **QUIET})
        self.updates, self._markers = [], 0

    def publish(self, *actions, partition=0, hours_ago=0):
        at_ms = int((time.time() - hours_ago * HOUR_S) * 1000)
        for each in actions:
            value = json.dumps(each) if isinstance(each, dict) else each
            self.producer.produce(self.name, value, partition=partition, timestamp=at_ms)
        assert self.producer.flush(30) == 0

    def follow(self, handle=None, **options):
        options = self.options | QUICK | options
        return follow_actions(handle or self.updates.append, group_id=self.name, **options)

    @asynccontextmanager
    async def member(self, handle=None, **options):
        task = asyncio.create_task(self.follow(handle, **options))
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def drain(self, partition=0):
        self._markers += 1
        self.publish(action(marker := f"marker-{self._markers}"), partition=partition)
        await eventually(lambda: any(update.session_id == marker for update in self.updates), 40)

    async def run(self, **options):
        async with self.member(**options):
            await self.drain()

    def standings(self, session_id="s"):
        mine = (update.standing for update in self.updates if update.session_id == session_id)
        return [standing.action for standing in mine if standing is not None]


@pytest.fixture
def topic(kafka, prefix):
    return Topic(kafka, prefix)


async def test_only_news_reaches_the_handler_also_after_a_restart(topic):
    notice = {"id": "r", "kind": "tool_call", "status": "open"}
    late = action(seq=2, ruling={"decision": "review"}), action(seq=3, reviews=[notice])
    first, last = action(seq=1), action(seq=5, action="terminate")
    topic.publish(first, first, last, action(seq=4), *late, *late, action(seq=1, tenant="other"))
    await topic.run()
    told = [(u.tenant, u.seq, u.standing is not None, bool(u.ruling), len(u.reviews)) for u in topic.updates]
    assert told[:-1] == [
        (None, 1, True, False, 0),
        (None, 5, True, False, 0),
        (None, 2, False, True, 0),
        (None, 3, False, False, 1),
        ("other", 1, True, False, 0),
    ]
    topic.updates.clear()
    topic.publish(first, action(seq=4), *late, last, action(seq=6, action="restrict_tools"))
    await topic.run()
    assert [update.seq for update in topic.updates if update.session_id == "s"] == [6]


@pytest.mark.parametrize("restarts", [False, True], ids=["forgotten", "restarted"])
async def test_a_continue_that_is_days_late_does_not_lift_a_termination(restarts, topic):
    topic.publish(action(seq=5, action="terminate", decided_at=hours_ago(48)), hours_ago=48)
    topic.publish(action("other"))
    if restarts:
        await topic.run()
    topic.publish(action(seq=4, decided_at=hours_ago(48.01)))
    await topic.run()
    assert topic.standings() == ["terminate"]


async def test_nor_does_it_once_retention_has_deleted_the_termination(topic):
    topic.publish(action(seq=5, action="terminate", decided_at=hours_ago(48)), hours_ago=48)
    topic.publish(action("other", decided_at=hours_ago(0.01)), action(seq=4, decided_at=hours_ago(48.01)))
    (deletion,) = topic.admin.delete_records([confluent_kafka.TopicPartition(topic.name, 0, 1)]).values()
    deletion.result(30)
    await topic.run()
    assert (topic.standings(), topic.standings("other")) == ([], ["continue"])


async def test_a_failed_handler_gets_its_update_again_and_no_earlier_one(topic):
    async def fail_after_enforcing(update):
        topic.updates.append(update)
        if update.standing.held:
            raise OSError("the database is down")

    topic.publish(action(seq=1), action(seq=2, action="terminate"), action("next"))
    with pytest.raises(OSError, match="database"):
        await topic.follow(fail_after_enforcing)
    await topic.run()
    assert (topic.standings(), topic.standings("next")) == (
        ["continue", "terminate", "terminate"],
        ["continue"],
    )


async def test_a_new_member_is_not_fooled_and_repeats_nothing(topic):
    newcomer = []

    def note(update):
        newcomer.append(update)
        topic.updates.append(update)

    async def newcomer_has_a_partition():
        for partition in (0, 1):
            await topic.drain(partition)
        return newcomer

    for partition in (0, 1):
        topic.publish(action(f"s{partition}", 5, "terminate"), partition=partition)
    async with topic.member():
        await newcomer_has_a_partition()
        async with topic.member(note):
            await eventually(newcomer_has_a_partition)
            for partition in (0, 1):
                topic.publish(action(f"s{partition}", 4), partition=partition)
            await newcomer_has_a_partition()
    assert topic.standings("s0") == topic.standings("s1") == ["terminate"]
    assert len({update.event_id for update in topic.updates}) == len(topic.updates)


async def test_a_member_that_froze_and_was_replaced_does_not_go_on_with_its_batch(topic):
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(update):
        topic.updates.append(update)
        frozen.set()
        thawed.wait(60)

    async def old_member():
        async with topic.member(freeze):
            await eventually(thawed.is_set)
            await asyncio.sleep(0.5)

    topic.publish(action("slow"), action(seq=1), action(seq=2, action="terminate"))
    old = asyncio.create_task(asyncio.to_thread(asyncio.run, old_member()))
    try:
        await eventually(frozen.is_set)
        await topic.run()
    finally:
        thawed.set()
        await old
    assert topic.standings() == ["continue", "terminate"]


async def test_an_offset_from_a_lost_log_skips_nothing(topic):
    beyond = [confluent_kafka.TopicPartition(topic.name, 0, 1000)]
    request = confluent_kafka.ConsumerGroupTopicPartitions(topic.name, beyond)
    topic.admin.alter_consumer_group_offsets([request])[topic.name].result(30)
    topic.publish(action(action="terminate"))
    await topic.run()
    assert topic.standings() == ["terminate"]


async def test_an_unreadable_record_is_passed_only_on_request(topic):
    topic.publish(b"{", action(action="quarantine", shadow={}))
    with pytest.raises(UnreadableActionError, match="offset 0"):
        await topic.follow()
    await topic.run(on_unreadable=(unread := []).append)
    assert ([record.value for record in unread], topic.updates[0].standing.held) == ([b"{"], True)


async def test_a_wrong_prefix_is_an_error(topic):
    with pytest.raises(LookupError, match="no topic"):
        await topic.follow(prefix=f"{topic.name}-misspelt")


async def test_it_connects_with_sasl_over_tls(secure_kafka, prefix):
    topic = Topic(secure_kafka.bootstrap, prefix)
    topic.publish(action())
    await topic.run(
        bootstrap_servers=secure_kafka.sasl_bootstrap,
        security_protocol="SASL_SSL",
        ssl_context=ssl.create_default_context(cafile=secure_kafka.ca_file),
        sasl_mechanism="SCRAM-SHA-256",
        sasl_plain_username=secure_kafka.username,
        sasl_plain_password=secure_kafka.password,
    )
    assert topic.standings() == ["continue"]


@given(st.lists(st.tuples(st.sampled_from([None, "null"]), st.sampled_from("ab"), st.integers(1, 5))))
def test_each_decision_is_news_once_and_standings_only_rise(arrivals):
    seen = Seen()
    for number, (tenant, session_id, seq) in enumerate(arrivals):
        earlier = [each[2] for each in arrivals[:number] if each[:2] == (tenant, session_id)]
        expected = Novelty.CURRENT if seq > max(earlier, default=0) else Novelty.STALE
        arrival = read(Action, json.dumps(action(session_id, seq, tenant=tenant)))
        assert seen.novelty(arrival) is (Novelty.REPEAT if seq in earlier else expected)
        seen.add(arrival, 0)
    seen.close()
