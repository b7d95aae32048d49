"""The records of the audit and evidence topics. Each is published with a key id and a MAC."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from stream_app.model.decision import Decision
from stream_app.model.events import SessionKey
from stream_app.model.outbound import always_whole
from stream_app.model.subjects import Case
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Exchange, Remarks


@dataclass(frozen=True)
class Link:
    """Names a record of a chain. Its time shows whether retention can have removed it."""

    seq: int
    mac: str
    at_ms: int


@dataclass(frozen=True)
class DecisionRecord:
    """One decision, chained to the session's previous one. It holds no conversation text."""

    schema_version: int
    type: Literal["decision"]
    event_id: str
    tenant: str | None
    session_id: str
    seq: int
    previous: Link | None
    evidence_mac: str
    decision: Decision

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.session_id)


@dataclass(frozen=True)
class SessionHead:
    tenant: str | None
    session_id: str
    link: Link


class Occasion(StrEnum):
    OPENING = "opening"
    PERIODIC = "periodic"
    POLICY = "policy"
    CLOSING = "closing"


@always_whole
@dataclass(frozen=True)
class Checkpoint:
    """The newest record of each session decided since the partition's previous checkpoint."""

    schema_version: int
    type: Literal["checkpoint"]
    event_id: str
    session_id: None
    seq: int
    previous: Link | None
    at_ms: int
    occasion: Occasion
    partition: int
    partitions: int
    partition_created_at_ms: int
    heads: tuple[SessionHead, ...]
    policy: dict[str, Any] | None  # in full, before its first use and now and then after
    policy_author: str | None = None  # who applied it, unless it came from a process's own file
    policy_applied_at_ms: int | None = None


@dataclass(frozen=True)
class Takeover:
    """On Kafka, marks where a worker took a partition over. Its predecessor's later writes are void."""

    schema_version: int
    type: Literal["takeover"]
    event_id: str
    session_id: None
    seq: None
    at_ms: int


@dataclass(frozen=True)
class Evidence:
    """The text behind one decision. The salt stops anyone guessing erased text from the audit's digest."""

    schema_version: int
    event_id: str
    tenant: str | None
    session_id: str
    seq: int
    salt: str
    turns: tuple[Turn, ...]
    remarks: Remarks | None
    exchanges: tuple[Exchange, ...]
    case: Case | None

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.session_id)
