"""A file of events or conversations, read item by item."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from stream_app.intake.json_text import dump_json
from stream_app.intake.records import (
    parse_record,
    read_document,
    read_record,
    type_of,
    unwrapped,
    with_own_session,
)
from stream_app.intake.salvage import TAIL_BYTES
from stream_app.intake.source import Source
from stream_app.intake.splitting import Mark, Piece, split
from stream_app.model import limits
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import Event, Rejection

# A file is in some other format if this much of it goes by with nothing like a JSON object.
_FOREIGN_ITEMS = 1000
_OBJECT_START = re.compile(rb"""[\s\[]*\{\s*(?:["']|\w+\s*:|\}?\Z)""")

# Lines with such a field belong to sessions of their own, and must not be merged into one.
_SESSION_FIELD = re.compile(r"tenant|(?:session|conversation|thread|chat)[ _-]?id|session", re.IGNORECASE)
_RESPONSES_ITEM = re.compile(r"reasoning|item_reference|(?!tool_call)\w+_call(?:_output)?")


@dataclass(frozen=True)
class FileItem:
    line: int  # where the item starts, from 1
    parsed: Event | Rejection
    raw: bytes  # the item as one record, which `read_record` rejects if `parsed` is a rejection


def read_file(path: str, on_bytes: Callable[[int], None] | None = None) -> Iterator[FileItem]:
    """`path` may be `-`. `on_bytes` gets the size of each read, before decompression."""
    source = Source(path, on_bytes)
    yield from _Reader().read(_refuse_other_formats(split(source.chunks()), source))
    if source.failure:
        raise source.failure


def _refuse_other_formats(pieces: Iterator[Piece], source: Source) -> Iterator[Piece]:
    """Holds back bad lines until an object shows, so that a CSV file gives one error and not one per row."""
    held: list[Piece] = []
    size = 0
    for piece in pieces:
        if _OBJECT_START.match(piece.data):
            yield from held
            yield piece
            yield from pieces
            return
        if piece.data != b"[]":
            held.append(piece)
            size += len(piece.data)
        if len(held) > _FOREIGN_ITEMS or size > limits.FILE_ITEM_BYTES:
            break
    if size:
        raise source.failure or TurnwatchError(
            f"Cannot read {source.name}: expected events or conversations as JSON or JSONL, plain or gzip."
        )


@dataclass
class _LooseMessages:
    """Messages with no session, in one array or at the top of the file. Alone, they are a conversation."""

    pieces: list[Piece] = field(default_factory=list)
    size: int = 0
    alone: bool = True
    overflowed: bool = False


class _Reader:
    def __init__(self) -> None:
        self._conversations = 0

    def read(self, pieces: Iterator[Piece]) -> Iterator[FileItem]:
        """Reads to the end of the file, or of the array that `pieces` is in."""
        loose = _LooseMessages()
        for piece in pieces:
            if piece.mark is Mark.ARRAY_END:
                break
            if piece.mark is Mark.ARRAY_START:
                yield from self.read(pieces)
                continue
            document = parse_record(piece.data, limits.FILE_ITEM_BYTES)
            if document == []:
                continue
            if loose.alone and _is_loose_message(document):
                yield from self._gather(loose, piece, document)
                continue
            item = self._item(piece, document)
            if loose.alone and (isinstance(item.parsed, Event) or _names_a_session(document)):
                loose.alone = False
                yield from (FileItem(p.line, read_record(p.data), p.data) for p in loose.pieces)
                loose.pieces.clear()
            yield item
        if loose.pieces:
            yield self._join(loose.pieces)

    def _gather(self, loose: _LooseMessages, piece: Piece, message: dict[str, Any]) -> Iterator[FileItem]:
        if loose.overflowed:
            return
        checked = read_document({"session_id": "-", "messages": [message]})
        if isinstance(checked, Rejection):
            detail = re.sub(r"messages\.0(?:\.|: )", "", checked.detail)
            yield FileItem(piece.line, Rejection(checked.reason, detail), piece.data)
            return
        loose.pieces.append(piece)
        loose.size += len(piece.data)
        if len(loose.pieces) > limits.SESSION_TURNS or loose.size > limits.FILE_ITEM_BYTES:
            yield self._join(loose.pieces)  # one rejection for the whole conversation
            loose.pieces.clear()
            loose.overflowed = True

    def _join(self, messages: list[Piece]) -> FileItem:
        data = b"[" + b",".join(piece.data for piece in messages) + b"]"
        return self._item(messages[0]._replace(data=data), parse_record(data, limits.FILE_ITEM_BYTES))

    def _item(self, piece: Piece, document: Any) -> FileItem:
        data = piece.data
        if isinstance(document, list):
            document = {"messages": document}
        elif isinstance(document, dict):
            document = unwrapped(document)
        if isinstance(document, Rejection):
            parsed: Event | Rejection = document
        elif isinstance(document, dict) and type_of(document) == "history":
            self._conversations += 1
            if with_own_session(document)["session_id"] is None:
                return self._unnamed_conversation(piece, document)
            parsed = read_document(document)
        else:
            parsed = read_document(document) if len(data) <= limits.RECORD_BYTES else read_record(data)
        if len(data) > limits.FILE_ITEM_BYTES:
            data = data[: limits.RECORD_BYTES] + data[-TAIL_BYTES:]
        return FileItem(piece.line, parsed, data)

    def _unnamed_conversation(self, piece: Piece, document: dict[str, Any]) -> FileItem:
        parsed = read_document({**document, "session_id": "-"})
        if isinstance(parsed, Rejection):
            return FileItem(piece.line, replace(parsed, key=None), piece.data)
        digest = hashlib.sha256(orjson.dumps(list(map(tuple, parsed.messages)))).hexdigest()
        session_id = f"conversation-{self._conversations}-{digest[:12]}"
        raw = dump_json({**document, "session_id": session_id}).encode()
        return FileItem(piece.line, replace(parsed, key=parsed.key._replace(session_id=session_id)), raw)


def _is_loose_message(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    name = type_of(document)
    is_message = name in ("turn", "message") and ("role" in document or "parts" in document)
    return bool(is_message or _RESPONSES_ITEM.fullmatch(name)) and not _names_a_session(document)


def _names_a_session(document: Any) -> bool:
    return isinstance(document, dict) and any(
        value not in (None, "") and _SESSION_FIELD.fullmatch(name) for name, value in document.items()
    )
