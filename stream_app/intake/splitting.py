"""Cuts a stream of text into JSON items, and gets past broken ones.

JSONL, pretty-printed values in a row and arrays all take one path. The JSON parser says where a
good item ends. Only for a broken item is the layout used to guess where the next one starts.
"""

import re
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from json import JSONDecodeError, JSONDecoder
from typing import NamedTuple

from stream_app.intake.salvage import TAIL_BYTES
from stream_app.model import limits

CHUNK_CHARS = 64 * 1024
_LOOKAHEAD_CHARS = 4096
_MOST_PUNCTUATION = 500_000  # past this, the rest of the line is given up instead
_LONGEST_TOKEN_CHARS = len(r"\ud83d\ude00")

# Only where a value ends matters here, so numbers and objects are not built.
_END_FINDER = JSONDecoder(strict=False, parse_int=len, parse_float=len, object_pairs_hook=len)

# Byte-order marks turn up between items when files are joined; 0x1e and 0x1a frame or end some files.
_BETWEEN_ITEMS = re.compile(r"[\s,\ufeff\x1a\x1e]*")
_ARRAY_OF_ITEMS = re.compile(r"\[(?:[^\n{]*\{|[ \t\[]*(?:\n|\Z))")
_PUNCTUATION = re.compile(r'(?:[^"\[\]{},\n]++|"(?:[^"\\\n]++|\\.)*+")*+([\[\]{},])')


class Mark(Enum):
    ITEM = auto()
    ARRAY_START = auto()
    ARRAY_END = auto()


class Piece(NamedTuple):
    mark: Mark
    line: int
    data: bytes = b""  # an item, whole or broken; of one past the size limit, its start and its end


def split(chunks: Iterator[str]) -> Iterator[Piece]:
    """The items of a top-level array come one by one, between its two marks."""
    text = _Text(chunks)
    while text.skip_to_item() is not None:
        if text.peek() == "[" and _ARRAY_OF_ITEMS.match(text.rest_of_line()):
            yield from _split_array(text)
        else:
            yield Piece(Mark.ITEM, text.line, (_take_value(text) or _take_broken_lines(text)).encode())


def _split_array(text: "_Text") -> Iterator[Piece]:
    first_line = text.line
    yield Piece(Mark.ARRAY_START, first_line)
    text.take(1)
    inline = bool(text.rest_of_line().strip())
    broken = None
    while (gap := text.skip_to_item()) is not None and text.peek() != "]":
        if inline and text.column == 0 and "," not in gap and not (broken or "").rstrip().endswith(","):
            break  # a line of JSONL that was cut off, and this is the next line
        line, value = text.line, _take_value(text)
        broken = None if value else _take_broken_element(text) or _take_broken_lines(text)
        yield Piece(Mark.ITEM, line, (value or broken or "").encode())
    if text.peek() == "]":
        text.take(1)
    elif broken is None:
        yield Piece(Mark.ITEM, first_line, b"[")  # never closed, so items may be missing
    yield Piece(Mark.ARRAY_END, text.line)


def _take_value(text: "_Text") -> str | None:
    """Takes the object or array that starts here, if it is whole."""
    while text.peek() in ("{", "["):
        try:
            return text.take(_END_FINDER.raw_decode(text.buffer, text.at)[1] - text.at)
        except RecursionError:
            break
        except JSONDecodeError as error:
            near_end = len(text.buffer) - error.pos <= _LONGEST_TOKEN_CHARS
            may_go_on = error.msg.startswith("Unterminated") or (
                near_end and "\n" not in text.buffer[error.pos :]
            )
            if not (may_go_on and text.grow()):
                break
    return None


def _take_broken_element(text: "_Text") -> str | None:
    """Takes a broken element of an array, if its brackets balance within its line."""
    depth = scanned = 0
    for _ in range(_MOST_PUNCTUATION):
        found = _PUNCTUATION.match(text.buffer, text.at + scanned)
        if found is None:
            if text.buffer.find("\n", text.at) >= 0 or not text.grow():
                break
        elif depth == 0 and found[1] in ",]":
            return text.take(found.start(1) - text.at)
        else:
            depth = max(0, depth + (found[1] in "[{") - (found[1] in "]}"))
            scanned = found.end() - text.at
    return None


def _take_broken_lines(text: "_Text") -> str:
    """Takes the rest of the line and, if that opens a pretty-printed value, the lines of that value."""
    indent = text.column
    kept: list[str] = []
    size, tail, last = 0, "", ""

    def take_line() -> None:
        nonlocal size, tail, last
        for part in text.take_line():
            last = part.rstrip()[-1:] or last
            if size <= limits.FILE_ITEM_BYTES:
                kept.append(part)
                size += len(part)
            else:
                tail = (tail + part)[-TAIL_BYTES:]

    opens = text.peek() in ("{", "[")
    take_line()
    if opens and last in "{[,:":
        while line := text.rest_of_line():
            body = line.lstrip(" \t")
            inside = len(line) - len(body) > indent or body == "\n" or body.startswith('"')
            closing = len(line) - len(body) == indent and body.startswith(("}", "]"))
            if not (inside or closing):
                break
            take_line()
            if closing:
                break
    return ("".join(kept) + tail).removesuffix("\n")


class _Text:
    """A window on the stream. It asks for more only when it must, so a pipe's lines are read as they come."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._put_back: deque[str] = deque()
        self.buffer = ""
        self.at = 0
        self.line = 1
        self.column = 0

    def peek(self) -> str:
        return self.buffer[self.at : self.at + 1]

    def take(self, count: int) -> str:
        taken = self.buffer[self.at : self.at + count]
        self.at += count
        if breaks := taken.count("\n"):
            self.line += breaks
            self.column = count - taken.rindex("\n") - 1
        else:
            self.column += count
        return taken

    def take_line(self) -> Iterator[str]:
        while (end := self.buffer.find("\n", self.at)) < 0:
            yield self.take(len(self.buffer) - self.at)
            if not self.grow():
                return
        yield self.take(end + 1 - self.at)

    def rest_of_line(self) -> str:
        """Looks ahead, up to a bound, and takes nothing."""
        while True:
            start, newline, _ = self.buffer[self.at : self.at + _LOOKAHEAD_CHARS].partition("\n")
            if newline or len(start) == _LOOKAHEAD_CHARS or not self.grow():
                return start + newline

    def skip_to_item(self) -> str | None:
        """Returns "," if a comma was skipped, else "", and None at the end of the stream."""
        self._shrink()
        comma = ""
        while True:
            gap = _BETWEEN_ITEMS.match(self.buffer, self.at)
            if gap and "," in self.take(gap.end() - self.at):
                comma = ","
            if self.at < len(self.buffer):
                return comma
            if not self.grow():
                return None

    def grow(self) -> bool:
        """Reads on. False at the end of the stream, and when an item's worth is already waiting."""
        waiting = self.buffer[self.at :]
        if len(waiting) > limits.FILE_ITEM_BYTES:
            return False
        # A long item is parsed again after each call, so the window doubles to keep that linear.
        wanted = min(len(waiting), limits.FILE_ITEM_BYTES - len(waiting)) if len(waiting) > CHUNK_CHARS else 0
        one_line = "\n" not in waiting
        parts = [waiting]
        while chunk := self._put_back.popleft() if self._put_back else next(self._chunks, ""):
            parts.append(chunk)
            wanted -= len(chunk)
            if wanted < 0 or (one_line and "\n" in chunk):
                break
        self.buffer, self.at = "".join(parts), 0
        return len(parts) > 1

    def _shrink(self) -> None:
        """A parse error costs time in step with the window, so a grown one is cut back."""
        if len(self.buffer) > 4 * CHUNK_CHARS:
            starts = range(self.at, len(self.buffer), CHUNK_CHARS)
            self._put_back.extendleft(self.buffer[start : start + CHUNK_CHARS] for start in reversed(starts))
            self.buffer, self.at = "", 0
