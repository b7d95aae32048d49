"""Reads what was recorded, from any source, without writing to it."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import ValidationError

from stream_app.audit.codec import read_audit
from stream_app.audit.keys import BadSealError, Keyring
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.events import SessionKey
from stream_app.model.records import Checkpoint, DecisionRecord, Link


class Removal(NamedTuple):
    """A tombstone, or a file's stub. It is not signed, so it proves no erasure."""

    key: SessionKey
    seq: int


@dataclass(frozen=True)
class RecordedPartition:
    """One partition of a source. A position is a line number or an offset.

    The bookmark is read first, then the audit's end is fixed, and the evidence is read last. A worker writes
    them in the opposite order, so each holds all that the one before it names.
    """

    number: int
    audit: Callable[[], AsyncIterator[list[tuple[int, bytes]]]]
    evidence: Callable[[], AsyncIterator[list[tuple[int, bytes | Removal]]]]
    audit_name: str
    evidence_name: str
    unit: str  # what a position is called
    bookmark: Link | None = None  # a checkpoint that the store has seen, unless retention has removed it
    finished: bool = False  # a run's output, which must end in a closing checkpoint
    evidence_in_order: bool = False  # nothing compacts it, so it keeps the audit's order
    audit_trimmed: bool = False  # by retention
    evidence_trimmed: bool = False


class Reach(NamedTuple):
    """How much of the audit to read. A source may start earlier than `from_ms`."""

    from_ms: int = 0
    follow: bool = False  # wait for more at the end, for ever
    bookmark: bool = True  # ask Redis where the audit should end, which only a check needs


WHOLE = Reach()


class Valid(NamedTuple):
    position: int
    record: DecisionRecord | Checkpoint
    mac: str
    data: bytes


class Invalid(NamedTuple):
    position: int
    error: BadSealError
    data: bytes


async def audit_records(partition: RecordedPartition, keyring: Keyring) -> AsyncIterator[Valid | Invalid]:
    """In the log's order, identical repeats included. Only the seal is checked, not the chain."""
    async for run in partition.audit():
        for position, data in run:
            try:
                yield Valid(position, *read_audit(data, keyring), data)
            except BadSealError as error:
                yield Invalid(position, error, data)
            except ValidationError as error:
                raise unreadable(f"{partition.audit_name} {partition.unit} {position}", error) from None


def unreadable(where: str, error: ValidationError) -> TurnwatchError:
    return TurnwatchError(
        f"The record at {where} is signed, but this version cannot read it ({describe_invalid(error)}). "
        "Use the version of Turnwatch that wrote it."
    )
