"""Cuts a long transcript to what one answer can hold."""

from dataclasses import dataclass

from stream_app.model.transcript import Turn
from stream_app.store.formats import Page

MOST_TURNS = 1000
_MOST_CHARS = 1_000_000  # one turn is always sent whole


@dataclass(frozen=True, kw_only=True)
class PlacedTurn(Turn):
    position: int  # among the stored turns. Unlike `index`, a revision has its own
    seq: int


class Stretches:
    def __init__(self, pages: dict[int, Page]) -> None:
        self.turns = [turn for page in pages.values() for turn in page.turns]
        self.seqs = [seq for seq, page in pages.items() for _ in page.turns]

    def placed(self, start: int | None, limit: int) -> list[PlacedTurn]:
        """From that position on, or else the newest."""
        positions = range(len(self.turns))
        taken, chars = list[int](), 0
        for position in (positions[::-1] if start is None else positions[start:])[:limit]:
            chars += len(self.turns[position].text)
            if taken and chars > _MOST_CHARS:
                break
            taken.append(position)
        return [PlacedTurn(**vars(self.turns[at]), position=at, seq=self.seqs[at]) for at in sorted(taken)]
