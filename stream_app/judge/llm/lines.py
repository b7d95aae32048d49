"""A session's turns as prompt lines, encoded once and kept ready for the request body.

A line is a JSON object, so no text can end its turn or name another role. It is then escaped a second
time, as it will stand inside the request's own JSON.
"""

import re
from array import array
from collections.abc import Sequence
from typing import Any

import orjson

from stream_app.judge.llm.form import Claim, well_formed
from stream_app.judge.llm.reply import find_claims
from stream_app.model.transcript import Turn

# Self-hosted servers read a chat template's control tokens even inside a message, and some tokenizers
# take these three code points for line breaks. A JSON escape keeps the meaning and loses the effect.
_CONTROL = re.compile(
    r"<(?=[|\uff5c]|/?[a-z_:0-9]{1,32}\|?>|/?SYS>|SPECIAL_)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_[A-Z]{1,16}|AVAILABLE_TOOLS|THINK|gMASK)\])"
    r"|\x85|\u2028|\u2029"
)


def json_line(fields: dict[str, Any]) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", orjson.dumps(fields).decode()) + "\n"


def encode(text: str, as_part: bool) -> bytes:
    """Text as a stretch of a JSON string or, for cache breakpoints, as a content part and its comma."""
    return b'{"type":"text","text":%b},' % orjson.dumps(text) if as_part else orjson.dumps(text)[1:-1]


class Lines:
    def __init__(self, as_parts: bool) -> None:
        self.as_parts = as_parts
        self.turns: Sequence[Turn] = ()
        self.indices = array("q")
        self.offsets = array("q", [0])  # where each line starts, then where the last one ends
        self.claims: frozenset[Claim] | set[Claim] = frozenset()  # what looks like a verdict in the text
        self._encoded = bytearray()

    def __len__(self) -> int:
        return len(self.indices)

    def catch_up(self, turns: Sequence[Turn]) -> None:
        self.turns = turns
        for position in range(len(self), len(turns)):
            turn = turns[position]
            self._encoded += self._line(turn, turn.text)
            self.indices.append(turn.index)
            self.offsets.append(len(self._encoded))
            if claims := find_claims(turn.text):
                self.claims = self.claims or set()
                self.claims |= claims

    def size(self, start: int, end: int) -> int:
        return self.offsets[end] - self.offsets[start]

    def whole(self, start: int, end: int) -> bytearray:
        return self._encoded[self.offsets[start] : self.offsets[end]]

    def excerpt(self, position: int, start: int, end: int) -> bytes:
        turn = self.turns[position]
        return self._line(turn, turn.text[start:end], f"{start}-{end} of {len(turn.text)}")

    def _line(self, turn: Turn, text: str, excerpt: str | None = None) -> bytes:
        fields: dict[str, Any] = {"turn": turn.index, "role": turn.role}
        if turn.revision:
            fields["revision"] = True
        if turn.gap:
            fields["missing_before"] = turn.gap
        if excerpt:
            fields["excerpt"] = excerpt
        fields["text"] = well_formed(text)
        return encode(json_line(fields), self.as_parts)


def lines_of(turns: Sequence[Turn], memo: dict[str, Any], as_parts: bool) -> Lines:
    key = "llm.parts" if as_parts else "llm.lines"
    lines: Lines | None = memo.get(key)
    if lines is None:
        lines = memo[key] = Lines(as_parts)
    lines.catch_up(turns)
    return lines
