"""Reads a folder's audit and evidence. It takes no lock, so an engine can be writing."""

import asyncio
import codecs
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import orjson

from stream_app.audit.recorded import WHOLE, Reach, RecordedPartition, Removal
from stream_app.audit.spoilt import is_cut_short
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.limits import MIB
from stream_app.model.outbound import Topic
from stream_app.model.records import Link
from stream_app.pipeline.embedded.engine import STORE_FILE
from stream_app.pipeline.embedded.jsonl_log import is_erased_stub, topic_file
from stream_app.store.formats import read_bookmark

_LOOK_AGAIN_S = 0.25


def recorded_in_folder(folder: Path, reach: Reach = WHOLE) -> RecordedPartition:
    audit_file, evidence_file = topic_file(folder, Topic.AUDIT), topic_file(folder, Topic.EVIDENCE)
    with _read_errors(folder):
        bookmark = _bookmark(folder / STORE_FILE)
        audit_bytes = audit_file.stat().st_size
    live = bookmark is not None

    async def audit() -> AsyncIterator[list[tuple[int, bytes]]]:
        for run in _lines(audit_file, audit_bytes, live):
            yield run

    async def evidence() -> AsyncIterator[list[tuple[int, bytes | Removal]]]:
        # To the very end: an erasure that overwrites a line while it is read leaves its trace there.
        for run in _lines(evidence_file, None, live) if evidence_file.exists() else ():
            yield [(number, _removal(line) or line) for number, line in run]

    return RecordedPartition(
        number=0,
        audit=(lambda: _growing_lines(audit_file)) if reach.follow else audit,
        evidence=evidence,
        audit_name=audit_file.name,
        evidence_name=evidence_file.name,
        unit="line",
        bookmark=bookmark,
        finished=not live,
        evidence_in_order=True,
    )


def _lines(path: Path, end: int | None, live: bool) -> Iterator[list[tuple[int, bytes]]]:
    """Numbered lines that begin before byte `end`, without what an editor or a copy may have added."""
    number = offset = 0
    with _read_errors(path), path.open("rb", buffering=MIB) as file:
        while lines := file.readlines(MIB):
            run = []
            for line in lines:
                if end is not None and offset >= end:
                    break
                if live and line.endswith(b" \n"):
                    # An erasure's padding. The line's start may have been read before it was overwritten.
                    line = os.pread(file.fileno(), len(line), offset)
                number, offset = number + 1, offset + len(line)
                data = (line.removeprefix(codecs.BOM_UTF8) if number == 1 else line).strip()
                if live and not line.endswith(b"\n") and (is_cut_short(data) or not data.endswith(b"}")):
                    end = offset  # it is being written, or was when the engine was killed
                elif data:
                    run.append((number, data))
            yield run
            if end is not None and offset >= end:
                return


async def _growing_lines(path: Path) -> AsyncIterator[list[tuple[int, bytes]]]:
    number = offset = 0
    while True:
        # Opened afresh each time: a restarted engine cuts off a half-written line, and writes over it.
        with _read_errors(path), path.open("rb") as file:
            file.seek(offset)
            lines = [line for line in file.readlines(MIB) if line.endswith(b"\n")]
        yield list(enumerate((line.strip() for line in lines), number + 1))
        number, offset = number + len(lines), offset + sum(map(len, lines))
        await asyncio.sleep(0 if lines else _LOOK_AGAIN_S)


def _removal(line: bytes) -> Removal | None:
    if not is_erased_stub(line):
        return None
    try:
        stub = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    match stub:
        case {"tenant": str() | None as tenant, "session_id": str(session_id), "seq": int(seq)}:
            return Removal(SessionKey(tenant, session_id), seq)
    return None


def _bookmark(store: Path) -> Link | None:
    if not store.exists():
        return None
    # Even a read-only connection creates the write-ahead log's files if they are not there.
    mode = "mode=ro" if store.with_name(f"{store.name}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{store.resolve().as_uri()}?{mode}", uri=True)) as db:
            row = db.execute("SELECT bookmark FROM partition").fetchone()
    except sqlite3.Error as error:
        raise TurnwatchError(f"Cannot read the store {store}: {error}.") from error
    return read_bookmark(row[0]).checkpoint if row and row[0] else None


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TurnwatchError(f"Cannot read {path}: {error.strerror}.") from error
