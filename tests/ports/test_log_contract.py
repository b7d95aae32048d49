"""What the pipeline relies on in any log."""

import orjson
import pytest

from stream_app.kafka.connection import Cluster
from stream_app.kafka.log import KafkaLog
from stream_app.kafka.publisher import Publisher
from stream_app.kafka.reading import Bounds, fetch
from stream_app.kafka.topics import Layout, create_missing_topics
from stream_app.model import limits
from stream_app.model.errors import OutOfStepError, TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.outbound import Topic
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.jsonl_log import JsonlLog, topic_file
from stream_app.pipeline.log import Erasure, Record

A, B, OTHER_TENANTS_A = SessionKey(None, "a"), SessionKey(None, "b"), SessionKey("acme", "a")


class InFolder:
    def __init__(self, folder):
        self.folder, self.inputs, self.log = folder, [], None

    async def claim(self):
        self.log = JsonlLog(self.folder, self.inputs.append, durable=True)
        await self.log.claim()
        return self.log

    async def restart(self):
        self.log.close()
        return await self.claim()

    async def consumed(self, topic):
        return (
            self.inputs if topic is Topic.TURNS else topic_file(self.folder, topic).read_bytes().splitlines()
        )

    async def kept_evidence(self):
        return await values(await self.restart(), Topic.EVIDENCE)


class OnKafka:
    def __init__(self, cluster, publisher, layout):
        self.cluster, self.publisher, self.layout = cluster, publisher, layout

    async def claim(self):
        log = KafkaLog(self.cluster, self.publisher, self.layout, 0)
        await log.claim()
        return log

    restart = claim

    async def consumed(self, topic):
        return [record.value async for run in fetch(self.cluster, topic, 0, Bounds(0, 2)) for record in run]

    async def kept_evidence(self):
        """As compaction will leave it: the last value under each key."""
        bounds = Bounds(0, (await self.claim()).end_offset(Topic.EVIDENCE))
        last = {r.key: r.value async for run in fetch(self.cluster, Topic.EVIDENCE, 0, bounds) for r in run}
        return [value for value in last.values() if value]


@pytest.fixture(params=["jsonl", "kafka"])
def kafka_if_used(request):
    return request.getfixturevalue("kafka") if request.param == "kafka" else None


@pytest.fixture
async def place(kafka_if_used, prefix, tmp_path):
    if kafka_if_used:
        cluster = Cluster.of(Settings(kafka=kafka_if_used, prefix=prefix, partitions=1))
        publisher = Publisher(cluster)
        yield OnKafka(cluster, publisher, Layout(await create_missing_topics(cluster), homes=1))
        await publisher.close()
    else:
        folder = InFolder(tmp_path)
        yield folder
        folder.log.close()


def record(topic, key, seq, text="語"):
    fields = {"schema_version": 1, "event_id": "e", **key._asdict(), "seq": seq, "text": text + "." * 40}
    return Record(topic, key, orjson.dumps(fields), seq)


async def read(log, topic, from_offset=0):
    return [each async for run in log.read(topic, from_offset) for each in run]


async def values(log, topic, from_offset=0):
    return [value for _, value in await read(log, topic, from_offset)]


@pytest.mark.parametrize("topic", [Topic.AUDIT, Topic.EVIDENCE])
async def test_the_next_owner_reads_the_same_bytes_from_any_offset_that_was_an_end(place, topic):
    log = await place.claim()
    assert await read(log, topic) == []
    sent = [record(topic, A, 1), record(topic, B, 1, "x" * limits.RENDERED_BYTES), record(topic, A, 2)]
    await log.append([])
    await log.append(sent[:2])
    middle = log.end_offset(topic)
    await log.append(sent[2:])

    log = await place.restart()
    await log.append([record(topic, A, 3, "after the claim")])
    assert await values(log, topic, log.start_offset(topic)) == [each.value for each in sent]
    assert await read(log, topic, middle) == [(middle, sent[2].value)]


async def test_each_record_reaches_the_consumers_of_its_own_topic_in_order(place):
    topics = [Topic.TURNS, Topic.ACTIONS, Topic.RISK_UPDATES, Topic.DEAD_LETTERS]
    await (await place.claim()).append([record(topic, A, seq, topic) for seq in (1, 2) for topic in topics])
    for topic in topics:
        assert await place.consumed(topic) == [record(topic, A, seq, topic).value for seq in (1, 2)]


async def test_erasure_takes_only_the_named_evidence_and_can_be_repeated(place):
    log = await place.claim()
    erased = [record(Topic.EVIDENCE, A, seq) for seq in (1, 2, 2)]
    kept = [record(Topic.EVIDENCE, *name) for name in ((A, 3), (B, 1), (OTHER_TENANTS_A, 1))]
    await log.append([*erased, *kept, record(Topic.AUDIT, A, 1)])
    for erasures in ([], [Erasure(A, range(1, 3))], [Erasure(A, range(1, 3))]):
        await log.erase(erasures)
    assert await place.kept_evidence() == [each.value for each in kept]
    assert await values(await place.restart(), Topic.AUDIT) == [record(Topic.AUDIT, A, 1).value]


async def test_two_owners_never_both_write_the_audit(place):
    first = await place.claim()
    await first.append([record(Topic.AUDIT, A, 1)])
    # A folder refuses the newcomer, and Kafka the one who was there.
    with pytest.raises(OutOfStepError if isinstance(place, OnKafka) else TurnwatchError):
        await place.claim()
        await first.append([record(Topic.AUDIT, A, 2, "void")])
    assert await values(await place.restart(), Topic.AUDIT) == [record(Topic.AUDIT, A, 1).value]
