"""Writes and reads the records of the audit and evidence topics."""

import os
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, TypeAdapter

from stream_app.audit.keys import Keyring, Purpose, Sealed
from stream_app.model import limits
from stream_app.model.decision import Decision
from stream_app.model.events import SessionKey
from stream_app.model.outbound import SCHEMA_VERSION, event_id_stem
from stream_app.model.records import Checkpoint, DecisionRecord, Evidence, Link
from stream_app.model.subjects import Case, Draft, ToolCall
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Answer

_AUDIT: TypeAdapter[DecisionRecord | Checkpoint] = TypeAdapter(
    Annotated[DecisionRecord | Checkpoint, Field(discriminator="type")]
)
_EVIDENCE = TypeAdapter(Evidence)
_EVIDENCE_BYTES = limits.KAFKA_MESSAGE_BYTES - limits.MIB // 2


@dataclass
class Entry:
    """One decision as it is published: its two records and their exact bytes."""

    record: DecisionRecord
    audit: Sealed
    evidence: Evidence | None = None  # None when it was erased or has expired
    evidence_data: bytes = b""

    @property
    def link(self) -> Link:
        return Link(self.record.seq, self.audit.mac, self.record.decision.state.updated_at_ms)


def seal_entry(
    decision: Decision,
    turns: tuple[Turn, ...],
    answer: Answer,
    previous: Link | None,
    keyring: Keyring,
    case: Case | None = None,
) -> Entry:
    key, seq = decision.facts.key, decision.state.seq
    stem = event_id_stem(key, seq)
    salt = os.urandom(16).hex()
    evidence = Evidence(
        SCHEMA_VERSION, f"{stem}-evidence", *key, seq, salt, turns, answer.remarks, answer.exchanges, case
    )
    sealed = keyring.seal(evidence, Purpose.EVIDENCE)
    while len(sealed.data) > _EVIDENCE_BYTES and evidence.exchanges:
        # A record that the broker refuses would stop the partition. The turns matter more than the replies.
        evidence = replace(evidence, exchanges=evidence.exchanges[: len(evidence.exchanges) // 2])
        sealed = keyring.seal(evidence, Purpose.EVIDENCE)
    record = DecisionRecord(
        SCHEMA_VERSION, "decision", f"{stem}-audit", *key, seq, previous, sealed.mac, decision
    )
    return Entry(record, keyring.seal(record, Purpose.AUDIT), evidence, sealed.data)


def fingerprint(keyring: Keyring, key: SessionKey, subject: ToolCall | Draft) -> str:
    """Keyed, because a plain hash of `{"eur": 900}` is guessed at once, even after erasure."""
    if isinstance(subject, ToolCall):
        content = [subject.tool, subject.arguments]
    else:
        content = [subject.query, subject.answer, subject.context]
    return keyring.seal({"session": (*key,), "subject": content}, Purpose.EVIDENCE).mac[:32]


def read_audit(data: bytes, keyring: Keyring) -> tuple[DecisionRecord | Checkpoint, str]:
    """Returns the record and its MAC, or raises BadSealError."""
    mac = keyring.check(data, Purpose.AUDIT)
    return parse_audit(data), mac


def parse_audit(data: bytes) -> DecisionRecord | Checkpoint:
    return _AUDIT.validate_json(data)


def read_evidence(data: bytes, keyring: Keyring) -> tuple[Evidence, str]:
    """Returns the record and its MAC, or raises BadSealError."""
    mac = keyring.check(data, Purpose.EVIDENCE)
    return _EVIDENCE.validate_json(data), mac
