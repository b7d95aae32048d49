"""The JSON that a store holds as bytes. state/samples has a frozen example of each."""

from dataclasses import dataclass
from typing import Literal, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.records import Evidence, Link
from stream_app.model.state import SessionState
from stream_app.model.subjects import Case
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Remarks

T = TypeVar("T")


@dataclass(frozen=True)
class Control:
    state: SessionState
    mac: str  # of the audit record that left this state
    format: Literal[1] = 1

    @property
    def link(self) -> Link:
        return Link(self.state.seq, self.mac, self.state.updated_at_ms)


@dataclass(frozen=True)
class Bookmark:
    """A checkpoint up to which the store is known to reflect the log."""

    checkpoint: Link
    audit_offset: int
    evidence_offset: int
    partitions: int
    partition_created_at_ms: int
    format: Literal[1] = 1


@dataclass(frozen=True)
class Page:
    """The text that one decision added."""

    turns: tuple[Turn, ...] = ()
    remarks: Remarks | None = None
    case: Case | None = None


_NO_REMARKS = Remarks()
_CONTROL = TypeAdapter(Control)
_BOOKMARK = TypeAdapter(Bookmark)
_PAGE = TypeAdapter(Page)


def read_control(data: bytes) -> Control:
    return _read(_CONTROL, data)


def read_bookmark(data: bytes) -> Bookmark:
    return _read(_BOOKMARK, data)


def read_pages(texts: dict[int, bytes]) -> dict[int, Page]:
    return {seq: _read(_PAGE, text) for seq, text in texts.items()}


def write_page(evidence: Evidence) -> bytes:
    """Empty if there is nothing to keep. Raw replies stay in the evidence alone."""
    remarks = None if evidence.remarks == _NO_REMARKS else evidence.remarks
    parts = {"turns": evidence.turns, "remarks": remarks, "case": evidence.case}
    kept = {name: part for name, part in parts.items() if part}
    return orjson.dumps(kept) if kept else b""


def _read(adapter: TypeAdapter[T], data: bytes) -> T:
    try:
        return adapter.validate_json(data)
    except ValidationError as error:
        raise TurnwatchError(
            f"The store holds a record that this version cannot read ({describe_invalid(error)}). "
            "Upgrade Turnwatch, or empty the store so that it is rebuilt from the audit."
        ) from None
