"""Chooses what each request shows when a session does not fit in one.

Sizes are bytes of encoded lines. Of the budget, a quarter is for the session's opening, an eighth for
cited turns, and the rest for the newest turns. Old turns leave in blocks, so the prompt's start stays
the same, and cached, for many turns in a row.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from stream_app.judge.llm.lines import Lines

SMALLEST_BUDGET = 1200
_OPENING_TURNS = 4
_CITED_TURNS = 16
_OVERLAP_CHARS = 1000


class Span(NamedTuple):
    """The turns at positions start to end, whole. With `chars`, that stretch of one turn's text."""

    start: int
    end: int
    chars: tuple[int, int] | None = None


class Piece(NamedTuple):
    """What one request shows, in order, and the position where its new material starts."""

    spans: tuple[Span, ...]
    first_new: int

    def size(self, lines: Lines) -> int:
        return sum(
            len(lines.excerpt(span.start, *span.chars)) if span.chars else lines.size(span.start, span.end)
            for span in self.spans
        )

    def recorded(self) -> list[list[int]]:
        """Each span as [start, end] positions in the question's turns, and for an excerpt its characters."""
        return [[span.start, span.end, *(span.chars or ())] for span in self.spans]


def plan_pieces(lines: Lines, first_new: int, cited: Sequence[int], budget: int) -> Iterator[Piece]:
    """Pieces that each fit the budget, and that together show every part of every new turn."""
    count = len(lines)
    first_new = max(0, min(first_new, count - 1))
    if lines.size(0, count) <= budget:
        yield Piece((Span(0, count),), first_new)
        return

    cited_positions = _positions(lines, cited)
    opening = _fit_each(lines, range(min(_OPENING_TURNS, count)), budget // 4)
    for new in _split_new(lines, first_new, budget // 2):
        if new.chars:
            start = bisect_left(lines.offsets, lines.offsets[new.start] - budget // 8)
        else:
            start = min(new.start, _block_start(lines, new.end, budget))
        # The turn just before the new ones is what they answer, so some of it is always shown.
        wanted = dict.fromkeys([*cited_positions, new.start - 1])
        reminders = _fit_each(lines, [p for p in wanted if _OPENING_TURNS <= p < start], budget // 8)
        spans = [span for span in opening if span.start < start] + sorted(reminders)
        if start < new.start:
            spans.append(Span(start, new.start))
        yield Piece((*spans, new), new.start)


def newest_first(lines: Lines, room: int) -> tuple[Span, ...]:
    """Background for a tool call, in order. If not all fits, newer turns get the larger shares."""
    if lines.size(0, len(lines)) <= room:
        return (Span(0, len(lines)),) if len(lines) else ()
    return tuple(reversed(_fit_each(lines, range(len(lines))[::-1], room)))


def _block_start(lines: Lines, end: int, budget: int) -> int:
    block = budget // 4
    excess = lines.offsets[end] - budget * 5 // 8
    return bisect_left(lines.offsets, -(-excess // block) * block)


def _split_new(lines: Lines, start: int, room: int) -> Iterator[Span]:
    while start < len(lines):
        end = bisect_right(lines.offsets, lines.offsets[start] + room) - 1
        if end > start:
            yield Span(start, end)
        else:
            yield from _split_turn(lines, start, room)
        start = max(end, start + 1)


def _split_turn(lines: Lines, position: int, room: int) -> Iterator[Span]:
    """The excerpts overlap, so that a sentence on a border is whole in one of them."""
    start, length = 0, len(lines.turns[position].text)
    while True:
        end = _excerpt_end(lines, position, start, room)
        yield Span(position, position + 1, (start, end))
        if end == length:
            return
        start = end - min(_OVERLAP_CHARS, (end - start) // 4)


def _excerpt_end(lines: Lines, position: int, start: int, room: int) -> int:
    chars = min(room, len(lines.turns[position].text) - start)
    while chars and (size := len(lines.excerpt(position, start, start + chars))) > room:
        chars = chars * room // size * 31 // 32
    return start + chars


def _fit_each(lines: Lines, positions: Sequence[int], room: int) -> list[Span]:
    """Each turn whole, or its start. No turn but the last takes over half of the room that is left."""
    spans = []
    for position in positions:
        share = room if position == positions[-1] else room // 2
        if (size := lines.size(position, position + 1)) <= share:
            spans.append(Span(position, position + 1))
            room -= size
        elif end := _excerpt_end(lines, position, 0, share):
            spans.append(Span(position, position + 1, (0, end)))
            room -= share
    return spans


def _positions(lines: Lines, indices: Iterable[int]) -> list[int]:
    """Where the turns with these indices are. An index has several places once it is revised."""
    positions: list[int] = []
    for index in indices:
        position = -1
        for _ in range(min(lines.indices.count(index), _CITED_TURNS // 4)):
            position = lines.indices.index(index, position + 1)
            positions.append(position)
    return positions[:_CITED_TURNS]
