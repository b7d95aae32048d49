"""Keeps what the next checkpoint must vouch for."""

import uuid

from stream_app.audit.codec import Entry
from stream_app.audit.keys import Keyring, Purpose, Sealed
from stream_app.model.events import SessionKey
from stream_app.model.outbound import SCHEMA_VERSION
from stream_app.model.policy import Policy
from stream_app.model.records import Checkpoint, Link, Occasion, SessionHead
from stream_app.pipeline.log import Log


class CheckpointChain:
    def __init__(self, partition_created_at_ms: int, last: Link | None = None) -> None:
        self.partition_created_at_ms = partition_created_at_ms
        self.last = last
        self.decisions_since = 0
        self._heads: dict[SessionKey, Link] = {}

    def cover(self, entries: list[Entry]) -> None:
        self.decisions_since += len(entries)
        for entry in entries:
            self._heads[entry.record.key] = entry.link

    def seal_next(
        self, occasion: Occasion, log: Log, policy: Policy, keyring: Keyring, now_ms: int
    ) -> tuple[Sealed, Link]:
        checkpoint = Checkpoint(
            schema_version=SCHEMA_VERSION,
            type="checkpoint",
            event_id=f"{uuid.uuid4().hex}-checkpoint",
            session_id=None,
            seq=self.last.seq + 1 if self.last else 1,
            previous=self.last,
            at_ms=now_ms,
            occasion=occasion,
            partition=log.partition,
            partitions=log.partitions,
            partition_created_at_ms=self.partition_created_at_ms,
            heads=tuple(SessionHead(*key, link) for key, link in self._heads.items()),
            policy=policy.model_dump() if occasion is Occasion.OPENING else None,
        )
        sealed = keyring.seal(checkpoint, Purpose.AUDIT)
        self.last, self.decisions_since, self._heads = Link(checkpoint.seq, sealed.mac, now_ms), 0, {}
        return sealed, self.last
