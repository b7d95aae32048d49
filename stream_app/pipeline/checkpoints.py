"""Keeps what the next checkpoint must vouch for."""

import time
import uuid

from stream_app.audit.codec import Entry
from stream_app.audit.keys import Keyring, Purpose, Sealed
from stream_app.model.events import SessionKey
from stream_app.model.outbound import SCHEMA_VERSION
from stream_app.model.records import Checkpoint, Link, Occasion, SessionHead
from stream_app.pipeline.live_policy import InForce
from stream_app.pipeline.log import Log

_REPEAT_POLICY_AFTER_S = 600


class PolicyCopies:
    """When a checkpoint must hold a policy.

    One goes before the policy's first decision. Retention trims the audit from the front, so another follows
    each decision too: within minutes, or as soon as the policy has been replaced.
    """

    def __init__(self) -> None:
        self._written_at_s: dict[InForce, float] = {}
        self.used_since: set[InForce] = set()

    def is_written(self, in_force: InForce) -> bool:
        return in_force in self._written_at_s

    def written(self, in_force: InForce) -> None:
        self._written_at_s[in_force] = time.monotonic()
        self.used_since.discard(in_force)

    def due(self, current: InForce) -> list[InForce]:
        long_ago_s, used = time.monotonic() - _REPEAT_POLICY_AFTER_S, self.used_since
        self._written_at_s = {
            each: at_s for each, at_s in self._written_at_s.items() if each is current or each in used
        }
        return [each for each in used if each is not current or self._written_at_s[each] <= long_ago_s]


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
        self, occasion: Occasion, log: Log, held: InForce | None, keyring: Keyring, now_ms: int
    ) -> tuple[Sealed, Link]:
        applied = held.applied if held else None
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
            policy=held.policy.model_dump() if held else None,
            policy_author=applied.author if applied else None,
            policy_applied_at_ms=int(1000 * applied.at.timestamp()) if applied else None,
        )
        sealed = keyring.seal(checkpoint, Purpose.AUDIT)
        self.last, self.decisions_since, self._heads = Link(checkpoint.seq, sealed.mac, now_ms), 0, {}
        return sealed, self.last
