"""The production log: one partition of each topic."""

import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import orjson
from aiokafka import TopicPartition

from stream_app.kafka.connection import Cluster
from stream_app.kafka.publisher import Outgoing, Place, Publisher
from stream_app.kafka.reading import EPOCH_HEADER, PARTITIONS_HEADER, TAKEOVER, Bounds, bounds_of, read_values
from stream_app.kafka.topics import Layout
from stream_app.model.clock import now_ms
from stream_app.model.errors import OutOfStepError
from stream_app.model.events import SessionKey
from stream_app.model.outbound import SCHEMA_VERSION, Topic
from stream_app.model.records import Takeover
from stream_app.pipeline.log import Erasure, Record


class KafkaLog:
    def __init__(self, cluster: Cluster, publisher: Publisher, layout: Layout, partition: int) -> None:
        self.partition, self.partitions = partition, layout.homes
        self._cluster, self._publisher = cluster, publisher
        self._places = {topic: (topic, partition % count) for topic, count in layout.counts.items()}
        self._at_claim: dict[Topic, Bounds] = {}
        self._ends: dict[Topic, int] = {}
        self._audit_headers: list[tuple[str, bytes]] = []

    async def claim(self) -> None:
        takeover = Takeover(SCHEMA_VERSION, "takeover", f"{uuid.uuid4().hex}-takeover", None, None, now_ms())
        place = self._places[Topic.AUDIT]
        landed = await self._publisher.publish(
            {place: [Outgoing(None, orjson.dumps(takeover), self._headers(TAKEOVER))]}
        )
        epoch = landed[place].first_offset
        self._audit_headers = self._headers(str(epoch).encode())
        names = [self._cluster.name(Topic.AUDIT), self._cluster.name(Topic.EVIDENCE)]
        async with self._cluster.reader() as consumer:
            audit, evidence = await bounds_of(
                consumer, [TopicPartition(name, self.partition) for name in names]
            )
        self._at_claim = {Topic.AUDIT: Bounds(audit.start, epoch), Topic.EVIDENCE: evidence}
        self._ends = {Topic.AUDIT: epoch + 1, Topic.EVIDENCE: evidence.end}

    def start_offset(self, topic: Topic) -> int:
        return self._at_claim[topic].start

    def end_offset(self, topic: Topic) -> int:
        return self._ends[topic]

    def read(self, topic: Topic, from_offset: int) -> AsyncIterator[list[tuple[int, bytes]]]:
        start, end = self._at_claim[topic]
        return read_values(self._cluster, topic, self.partition, Bounds(max(start, from_offset), end))

    async def append(self, records: Sequence[Record]) -> None:
        grouped: defaultdict[Place, list[Outgoing]] = defaultdict(list)
        for topic, key, value, seq in records:
            if key and topic is Topic.EVIDENCE:
                outgoing = Outgoing(_evidence_key(key, seq), value)
            else:
                headers = self._audit_headers if topic is Topic.AUDIT else None
                outgoing = Outgoing(key.session_id.encode() if key else None, value, headers)
            grouped[self._places[topic]].append(outgoing)
        await self._publish(grouped)

    async def erase(self, erasures: Sequence[Erasure]) -> None:
        if tombstones := [Outgoing(_evidence_key(key, seq), None) for key, seqs in erasures for seq in seqs]:
            await self._publish({self._places[Topic.EVIDENCE]: tombstones})

    async def _publish(self, grouped: dict[Place, list[Outgoing]]) -> None:
        if not grouped:
            return
        for place, landed in (await self._publisher.publish(grouped)).items():
            topic = place[0]
            # As the only writer we know each offset beforehand. Any other record could be a takeover.
            if topic is Topic.AUDIT and landed.end_offset != self._ends[topic] + len(grouped[place]):
                raise OutOfStepError("Another worker has written to the partition's audit.")
            self._ends[topic] = landed.end_offset

    def _headers(self, epoch: bytes) -> list[tuple[str, bytes]]:
        return [(EPOCH_HEADER, epoch), (PARTITIONS_HEADER, str(self.partitions).encode())]


def _evidence_key(key: SessionKey, seq: int) -> bytes:
    """One for each decision, so that compaction removes only repeats and what a tombstone names."""
    return orjson.dumps((*key, seq))
