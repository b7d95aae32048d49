"""What a check remembers of one chain: five numbers for each record."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple


class Text(IntEnum):
    """What has been seen of a decision's evidence."""

    UNSEEN = 0
    PRESENT = 1
    REMOVED = 2


class Row(NamedTuple):
    seq: int
    mac: int
    position: int
    evidence_mac: int = 0
    text: int = Text.UNSEEN


_WIDTH = len(Row._fields)


def short(mac: str) -> int:
    """Enough to tell records apart, because nobody without the secret can choose a valid MAC."""
    return int(mac[:15], 16)


class Chain:
    """Rows in order of seq. A fork gives two with the same."""

    __slots__ = ("_cells", "erased_before_seq")

    def __init__(self) -> None:
        self._cells = array("q")
        self.erased_before_seq = 0

    def __len__(self) -> int:
        return len(self._cells) // _WIDTH

    def __getitem__(self, index: int) -> Row:
        return Row._make(self._cells[index * _WIDTH : (index + 1) * _WIDTH])

    def __iter__(self) -> Iterator[Row]:
        return (self[index] for index in range(len(self)))

    @property
    def last_seq(self) -> int:
        return self._cells[-_WIDTH] if self._cells else 0

    def add(self, row: Row) -> None:
        at = self._index(row.seq + 1) * _WIDTH
        self._cells[at:at] = array("q", row)

    def at(self, seq: int) -> list[Row]:
        return [self[index] for index in range(self._index(seq), self._index(seq + 1))]

    def before(self, seq: int) -> Row | None:
        index = self._index(seq)
        return self[index - 1] if index else None

    def after(self, seq: int) -> Row | None:
        index = self._index(seq + 1)
        return self[index] if index < len(self) else None

    def set_text(self, seq: int, text: Text) -> None:
        for index in range(self._index(seq), self._index(seq + 1)):
            self._cells[(index + 1) * _WIDTH - 1] = text

    def _index(self, seq: int) -> int:
        cells = self._cells
        if seq > self.last_seq:
            return len(self)
        return bisect_left(range(0, len(cells), _WIDTH), seq, key=cells.__getitem__)
