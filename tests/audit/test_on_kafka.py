"""`audit verify kafka` against real workers. One deployment writes, and the tests damage copies of it."""

import json
import uuid

import confluent_kafka
import pytest
from confluent_kafka.admin import NewPartitions, NewTopic

from stream_app.analysis.verification import Verification
from stream_app.kafka.connection import Cluster
from stream_app.kafka.reading import EPOCH_HEADER
from stream_app.kafka.recorded import recorded_on_kafka
from stream_app.model.settings import Settings
from tests.audit.runs import KEYRING
from tests.support.commands import turn
from tests.support.deployment import QUIET, Deployment, wait_until
from tests.support.scripted_judge import ScriptedJudge

ONE_PARTITION = {"TURNWATCH_PARTITIONS": "1"}


@pytest.fixture(scope="module")
def written(kafka, redis_url, tmp_path_factory):
    """Two workers, one after the other. The second erases `b`, and is checked while it runs."""
    prefix, folder = f"test-{uuid.uuid4().hex[:12]}", tmp_path_factory.mktemp("kafka")
    with (
        ScriptedJudge() as judge,
        Deployment(kafka, redis_url, prefix, folder, judge.env | ONE_PARTITION) as deployment,
    ):
        first = deployment.start_worker().ready()
        deployment.produce([turn(name, f"words of {name}") for name in "aabbc"])
        deployment.actions(5)
        assert first.stop() == 0
        second = deployment.start_worker().ready()
        deployment.produce([turn(name, f"words of {name}") for name in "aad"])
        deployment.actions(8)
        deployment.run("erase", "b")
        assert json.loads(deployment.run("audit", "verify", "kafka", "--json").stdout)["decisions"] == 9
        assert second.stop() == 0
        yield deployment


class Copy:
    """The written audit and evidence under another prefix. Change the lists, then `publish`."""

    def __init__(self, written, redis_url, prefix):
        self._written, self._redis_url, self._prefix = written, redis_url, prefix
        self.audit, self.evidence = (
            [
                {"key": each.key(), "value": each.value(), "headers": each.headers() or []}
                for each in written.records(topic)
            ]
            for topic in ("audit", "evidence")
        )

    def at(self, session_id, seq, topic="audit"):
        records = (json.loads(each["value"]) for each in getattr(self, topic))
        return next(
            n for n, each in enumerate(records) if (each["session_id"], each["seq"]) == (session_id, seq)
        )

    def publish(self):
        written = self._written
        topics = {f"{self._prefix}.audit": self.audit, f"{self._prefix}.evidence": self.evidence}
        for created in written.admin.create_topics([NewTopic(name, 1) for name in topics]).values():
            created.result(30)
        producer = confluent_kafka.Producer(
            {"bootstrap.servers": written.kafka, "enable.idempotence": True} | QUIET
        )
        for name, records in topics.items():
            for record in records:
                producer.produce(name, **record)
        assert producer.flush(30) == 0
        bookmark = written.redis.hget(_meta(written.prefix), "bookmark")
        written.redis.hset(_meta(self._prefix), "bookmark", bookmark)

    def trim(self, topic, offset):
        place = confluent_kafka.TopicPartition(f"{self._prefix}.{topic}", 0, offset)
        for deleted in self._written.admin.delete_records([place]).values():
            deleted.result(30)

    async def check(self, *, with_redis=True):
        redis_url = self._redis_url if with_redis else None
        settings = Settings(kafka=self._written.kafka, prefix=self._prefix, redis_url=redis_url)
        verification = Verification(KEYRING)
        async for partition in recorded_on_kafka(Cluster.of(settings), None):
            await verification.check(partition)
        return [finding.kind for finding in verification.findings], verification.totals


def _meta(prefix):
    return f"{prefix}:{{{prefix}.0}}:meta"


@pytest.fixture
def copy(written, redis_url, prefix):
    return Copy(written, redis_url, prefix)


def test_takeovers_an_erasure_and_added_partitions_are_clean(written):
    names = [f"{written.prefix}.{topic}" for topic in ("audit", "evidence")]
    for added in written.admin.create_partitions([NewPartitions(name, 4) for name in names]).values():
        added.result(30)
    wait_until(lambda: len(written.partitions("audit")) == 4)
    report = json.loads(written.run("audit", "verify", "kafka", "--json").stdout)
    assert (report["decisions"], report["sessions"], report["evidence_erased"]) == (9, 4, 2)
    assert (report["uncovered_decisions"], report["unanchored_partitions"]) == (0, [])
    assert written.run("audit", "show", "a").stdout.count("words of a") == 4


def test_show_withholds_erased_text_that_kafka_still_serves(written):
    assert any(b"words of b" in (each.value() or b"") for each in written.records("evidence"))
    story = written.run("audit", "show", "b", "--json").stdout
    assert "words of b" not in story
    assert [each["text"] for each in json.loads(story)["decisions"]] == ["erased", "erased", "present"]


def test_a_wrong_prefix_is_an_error_and_creates_no_topic(written, prefix):
    done = written.run("audit", "verify", "kafka", env={"TURNWATCH_PREFIX": prefix}, expect=2)
    assert "Check TURNWATCH_PREFIX" in done.stderr
    assert not [name for name in written.admin.list_topics(timeout=30).topics if name.startswith(prefix)]


async def test_retention_at_any_offset_is_not_damage(copy):
    copy.publish()
    for offset in range(1, len(copy.evidence) + 1):
        copy.trim("evidence", offset)
        kinds, totals = await copy.check()
        assert kinds == [], offset
    assert (totals.evidence_present, totals.evidence_expired) == (0, 7)
    for offset in range(1, len(copy.audit) + 1):
        copy.trim("audit", offset)
        kinds, totals = await copy.check()
        assert (kinds, totals.trimmed_partitions) == ([], [0]), offset


async def test_retention_does_not_hide_a_later_missing_session(copy):
    del copy.audit[copy.at("d", 1)]
    copy.publish()
    copy.trim("audit", 4)
    assert (await copy.check())[0] == ["missing_session"]


async def test_a_forged_record_is_an_edit(copy):
    real = copy.audit[copy.at("a", 4)]
    copy.audit.append(real | {"value": real["value"].replace(b'"seq":4', b'"seq":5')})
    copy.publish()
    assert (await copy.check())[0] == ["edit"]


async def test_a_void_record_of_a_replaced_worker_is_ignored(copy):
    late = copy.audit[copy.at("a", 2)]
    assert dict(late["headers"])[EPOCH_HEADER] == b"0"
    copy.audit.append(late)
    copy.publish()
    kinds, totals = await copy.check()
    assert (kinds, totals.decisions, totals.repeats) == ([], 9, 0)


async def test_a_cut_tail_shows_against_the_bookmark_and_is_called_unseen_without_it(copy):
    del copy.audit[copy.at("a", 4) :]
    copy.publish()
    assert (await copy.check())[0] == ["missing_log_tail"]
    kinds, totals = await copy.check(with_redis=False)
    assert (kinds, totals.unanchored_partitions) == ([], [0])


async def test_a_tombstone_without_an_erasure_is_missing_evidence(copy):
    copy.evidence.append(copy.evidence[copy.at("c", 1, "evidence")] | {"value": None})
    copy.publish()
    assert (await copy.check())[0] == ["missing_evidence"]
