"""Brings a partition's store up to its log. Start-up, failover and a lost Redis all come through here.

Everything before a checkpoint has been published, so it only needs applying. What follows the last
checkpoint may not have been, so it goes back to the ledger. The bookmark moves only once all this is done,
and every write can be repeated, so a crash in the middle does no harm.
"""

from collections.abc import Iterable
from typing import NamedTuple

import structlog

from stream_app.audit.codec import Entry, read_audit, read_evidence
from stream_app.audit.keys import BadSealError, Keyring, Sealed, UnknownKeyError
from stream_app.model.clock import now_ms
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.outbound import Topic
from stream_app.model.records import Checkpoint, DecisionRecord, Evidence, Link
from stream_app.pipeline.checkpoints import CheckpointChain
from stream_app.pipeline.context import Context
from stream_app.pipeline.log import Erasure, Log
from stream_app.store.formats import Bookmark, Control, read_bookmark, read_control, write_page
from stream_app.store.port import Store, TextChange

logger = structlog.get_logger()


class Restored(NamedTuple):
    checkpoints: CheckpointChain
    undelivered: list[Entry]  # in the audit, but not in the store
    unpublished: list[Entry]  # reserved in the store, but not in the audit


def encode_pending(entries: list[Entry]) -> bytes:
    return b"\n".join([line for entry in entries for line in (entry.audit.data, entry.evidence_data)])


async def restore(log: Log, store: Store, context: Context) -> Restored:
    claim = await store.claim()
    bookmark = read_bookmark(claim.bookmark) if claim.bookmark else None
    if bookmark:
        _check_partitions(bookmark.partitions, log)
    await log.claim()
    if bookmark is None and log.start_offset(Topic.AUDIT) and not context.settings.accept_trimmed_audit:
        raise TurnwatchError(
            f"The store is empty, and the audit of partition {log.partition} has lost its oldest records, so "
            "older terminations would be forgotten. See 'The audit was trimmed' in state/README.md."
        )
    try:
        checkpoints, tail = await _apply_audit(log, store, context, bookmark)
        undelivered = await _not_in_store(store, tail)
        await _apply_evidence(log, store, context, bookmark, undelivered)
        unpublished = await _still_unpublished(store, claim.pending, undelivered, context.keyring)
    except UnknownKeyError as error:
        raise TurnwatchError(
            f"The audit holds a record {error}. Set TURNWATCH_SECRET to the secret that it was written "
            "with, or add that one to TURNWATCH_OTHER_SECRETS."
        ) from None
    checkpoints.cover(tail)
    return Restored(checkpoints, undelivered, unpublished)


async def _apply_audit(
    log: Log, store: Store, context: Context, bookmark: Bookmark | None
) -> tuple[CheckpointChain, list[Entry]]:
    """Applies all up to the last checkpoint, and returns the decisions after it."""
    chain = CheckpointChain(bookmark.partition_created_at_ms, bookmark.checkpoint) if bookmark else None
    start = bookmark.audit_offset if bookmark else 0
    expected_mac = bookmark.checkpoint.mac if bookmark and start >= log.start_offset(Topic.AUDIT) else None
    tail: list[Entry] = []
    async for run in log.read(Topic.AUDIT, start):
        for offset, data in run:
            try:
                record, mac = read_audit(data, context.keyring)
            except UnknownKeyError:
                raise
            except BadSealError as error:
                logger.error("audit_record_ignored", partition=log.partition, offset=offset, cause=str(error))
                continue
            if expected_mac not in (None, mac):
                raise _audit_lost(log)
            expected_mac = None
            if isinstance(record, Checkpoint):
                _check_partitions(record.partitions, log)
                if fresh := await _not_in_store(store, tail):
                    now = now_ms()
                    await store.apply([context.retention.change(e, now) for e in fresh], clear_pending=False)
                chain = CheckpointChain(record.partition_created_at_ms, Link(record.seq, mac, record.at_ms))
                tail = []
            else:
                tail.append(Entry(record, Sealed(data, mac)))
    if expected_mac:
        raise _audit_lost(log)
    return chain or CheckpointChain(now_ms()), tail


async def _apply_evidence(
    log: Log, store: Store, context: Context, bookmark: Bookmark | None, undelivered: list[Entry]
) -> None:
    """Puts text back, and gives each undelivered decision its evidence unless that has been erased since."""
    erased_at = {
        entry.record.key: entry.record.seq
        for entry in undelivered
        if entry.record.decision.facts.kind is EventKind.ERASE
    }
    wanted = {entry.record.evidence_mac: entry for entry in undelivered}
    async for run in log.read(Topic.EVIDENCE, bookmark.evidence_offset if bookmark else 0):
        found: list[Evidence] = []
        for offset, data in run:
            try:
                evidence, mac = read_evidence(data, context.keyring)
            except BadSealError as error:
                logger.error("evidence_ignored", partition=log.partition, offset=offset, cause=str(error))
                continue
            if mac not in wanted:
                found.append(evidence)
            elif evidence.seq >= erased_at.get(evidence.key, 0):
                wanted[mac].evidence, wanted[mac].evidence_data = evidence, data

        controls = await _controls(store, (evidence.key for evidence in found))
        now = now_ms()
        texts, erased = [], []
        for evidence in found:
            state = controls[evidence.key].state if evidence.key in controls else None
            if state is None or not state.first_seq <= evidence.seq <= state.seq:
                continue
            keep_ms = context.retention.text_left_ms(state, now)
            if evidence.seq < state.text_from_seq:
                # A worker that was paused can have published it again after the erasure.
                erased.append(Erasure(evidence.key, range(evidence.seq, evidence.seq + 1)))
            elif (keep_ms is None or keep_ms > 0) and (page := write_page(evidence)):
                texts.append(TextChange(evidence.key, evidence.seq, page, keep_ms))
        await store.restore_text(texts)
        await log.erase(erased)


async def _still_unpublished(
    store: Store, pending: bytes | None, undelivered: list[Entry], keyring: Keyring
) -> list[Entry]:
    """The reserved decisions that continue their session's chain. The rest are in the audit, or overtaken."""
    lines = pending.split(b"\n") if pending else []
    entries = []
    for audit_data, evidence_data in zip(lines[::2], lines[1::2], strict=True):
        record, mac = read_audit(audit_data, keyring)
        assert isinstance(record, DecisionRecord)
        evidence, _ = read_evidence(evidence_data, keyring)
        entries.append(Entry(record, Sealed(audit_data, mac), evidence, evidence_data))

    controls = await _controls(store, (entry.record.key for entry in entries))
    heads = {key: control.link for key, control in controls.items()}
    heads.update((entry.record.key, entry.link) for entry in undelivered)
    unpublished = []
    for entry in entries:
        if entry.record.previous == heads.get(entry.record.key):
            heads[entry.record.key] = entry.link
            unpublished.append(entry)
    return unpublished


async def _not_in_store(store: Store, entries: list[Entry]) -> list[Entry]:
    controls = await _controls(store, (entry.record.key for entry in entries))
    return [
        entry
        for entry in entries
        if entry.record.key not in controls or controls[entry.record.key].state.seq < entry.record.seq
    ]


async def _controls(store: Store, keys: Iterable[SessionKey]) -> dict[SessionKey, Control]:
    distinct = list(set(keys))
    found = zip(distinct, await store.controls(distinct), strict=True)
    return {key: read_control(data) for key, data in found if data}


def _check_partitions(recorded: int, log: Log) -> None:
    if recorded != log.partitions:
        raise TurnwatchError(
            f"The audit topic had {recorded} partitions and now has {log.partitions}, which would part "
            "sessions from their history. See 'The audit was lost' in state/README.md."
        )


def _audit_lost(log: Log) -> TurnwatchError:
    return TurnwatchError(
        f"The audit of partition {log.partition} lacks a checkpoint that the store has seen: it was cut "
        "short, replaced, or belongs to another deployment. See 'The audit was lost' in state/README.md."
    )
