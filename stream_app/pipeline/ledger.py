"""The commit path of one partition.

Decisions are committed in batches, one batch at a time. After a crash just after each step:

    1  reserve the batch in the store      the next owner publishes these same bytes
    2  publish evidence, and erase         the same; the evidence is repeated
    3  publish the audit                   the next owner finds it there, and goes on from 4
    4  publish risk updates and actions    identical repeats
    5  apply the batch to the store        the inputs come again, and are recognised

The caller acknowledges the inputs after that. Before step 1 nobody has seen the verdict, so the judge is
simply asked again. The store is never ahead of the audit, which is why `restore` can rebuild it from there.
"""

import asyncio
from typing import NoReturn

import orjson

from stream_app.audit.codec import Entry
from stream_app.core.project import project
from stream_app.model.clock import now_ms
from stream_app.model.events import EventKind
from stream_app.model.outbound import Topic
from stream_app.model.records import Occasion
from stream_app.pipeline.checkpoints import CheckpointChain, PolicyCopies
from stream_app.pipeline.context import Context
from stream_app.pipeline.decide import Work
from stream_app.pipeline.live_policy import InForce
from stream_app.pipeline.log import Erasure, Log, Record
from stream_app.pipeline.restore import encode_pending, restore
from stream_app.store.formats import Bookmark
from stream_app.store.port import Store

_CHECKPOINT_EVERY_DECISIONS = 1000
_CHECKPOINT_EVERY_S = 10


class Ledger:
    def __init__(self, log: Log, store: Store, context: Context, checkpoints: CheckpointChain) -> None:
        self._log, self._store, self._context, self._checkpoints = log, store, context, checkpoints
        self._writing = asyncio.Lock()
        self._policies = PolicyCopies()

    @classmethod
    async def open(cls, log: Log, store: Store, context: Context) -> "Ledger":
        """Takes the partition over, and finishes whatever its last owner left half done."""
        found = await restore(log, store, context)
        ledger = cls(log, store, context, found.checkpoints)
        await ledger._deliver(found.undelivered, clear_pending=False)
        await ledger._publish(found.unpublished)
        await ledger._checkpoint(Occasion.OPENING, context.live.current)
        return ledger

    async def commit(self, works: list[Work]) -> list[None]:
        entries = [entry for work in works for entry in work.entries]
        async with self._writing:
            # Dead letters go first: once the batch is reserved, their inputs are never read again.
            await self._log.append([letter for work in works for letter in work.dead_letters])
            used = {in_force for work in works for in_force in work.policies}
            for in_force in used:
                if not self._policies.is_written(in_force):
                    await self._checkpoint(Occasion.POLICY, in_force)
            self._policies.used_since |= used
            if entries:
                await self._store.reserve(encode_pending(entries))
                await self._publish(entries)
            if self._checkpoints.decisions_since >= _CHECKPOINT_EVERY_DECISIONS:
                await self._checkpoint(Occasion.PERIODIC)
        return [None] * len(works)

    async def _publish(self, entries: list[Entry]) -> None:
        await self._log.append(
            [Record(Topic.EVIDENCE, each.record.key, each.evidence_data, each.record.seq) for each in entries]
        )
        await self._log.erase(
            [
                Erasure(record.key, range(record.decision.state.first_seq, record.seq))
                for record in (entry.record for entry in entries)
                if record.decision.facts.kind is EventKind.ERASE
            ]
        )
        await self._log.append([Record(Topic.AUDIT, each.record.key, each.audit.data) for each in entries])
        self._checkpoints.cover(entries)
        await self._deliver(entries, clear_pending=True)

    async def _deliver(self, entries: list[Entry], *, clear_pending: bool) -> None:
        outputs = [_outputs(entry) for entry in entries]
        await self._log.append([record for records in outputs for record in records])
        now, change = now_ms(), self._context.retention.change
        changes = [
            change(entry, now, action.value) for entry, (action, *_) in zip(entries, outputs, strict=True)
        ]
        await self._store.apply(changes, clear_pending=clear_pending)

    def seq_floor(self) -> int:
        """Where a new session's seq starts, so that it still rises for one that expired and came back."""
        age_ms = now_ms() - self._checkpoints.partition_created_at_ms
        may_have_forgotten = age_ms >= self._context.retention.session_ms or self._log.start_offset(
            Topic.AUDIT
        )
        return self._log.end_offset(Topic.AUDIT) if may_have_forgotten else 0

    async def keep_checkpointing(self) -> NoReturn:
        while True:
            await asyncio.sleep(_CHECKPOINT_EVERY_S)
            async with self._writing:
                for in_force in self._policies.due(self._context.live.current):
                    await self._checkpoint(Occasion.POLICY, in_force)
                if self._checkpoints.decisions_since:
                    await self._checkpoint(Occasion.PERIODIC)

    async def close(self) -> None:
        await self._writing.acquire()  # for good, so that nothing follows the closing checkpoint
        used = list(self._policies.used_since)
        for in_force in used[1:]:
            await self._checkpoint(Occasion.POLICY, in_force)
        await self._checkpoint(Occasion.CLOSING, used[0] if used else None)

    async def _checkpoint(self, occasion: Occasion, held: InForce | None = None) -> None:
        log, context, chain = self._log, self._context, self._checkpoints
        offsets = log.end_offset(Topic.AUDIT), log.end_offset(Topic.EVIDENCE)
        sealed, link = chain.seal_next(occasion, log, held, context.keyring, now_ms())
        await log.append([Record(Topic.AUDIT, None, sealed.data)])
        if held:
            self._policies.written(held)
        bookmark = Bookmark(link, *offsets, log.partitions, chain.partition_created_at_ms)
        await self._store.set_bookmark(orjson.dumps(bookmark))


def _outputs(entry: Entry) -> list[Record]:
    key = entry.record.key
    risk_update, action = project(entry.record.decision, entry.evidence.remarks if entry.evidence else None)
    records = [Record(Topic.ACTIONS, key, orjson.dumps(action))]
    # Without its evidence a risk update would differ from the one that may already be out.
    if risk_update and entry.evidence:
        records.append(Record(Topic.RISK_UPDATES, key, orjson.dumps(risk_update)))
    return records
