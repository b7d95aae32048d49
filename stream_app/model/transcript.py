"""A session's turns. They are only ever added to, so an edit cannot remove a probe."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from stream_app.model.events import Message, Role
from stream_app.model.pieces import pieces_of, spelling


@dataclass(frozen=True)
class Turn:
    index: int  # the message's place in the conversation, from 0
    role: Role
    text: str
    revision: bool = False  # it replaces an earlier turn with the same index
    gap: int = 0  # messages just before it that never arrived


WITHHELD = "[A reviewer read and released this turn. Its text is withheld.]"


def withholding(turns: Sequence[Turn], spans: Sequence[Sequence[int]]) -> Sequence[Turn]:
    """With a marker for the text in each span of positions, which a provider would refuse again."""
    if not spans:
        return turns
    shown = list(turns)
    for start, end in spans:
        shown[start:end] = [replace(turn, text=WITHHELD) for turn in shown[start:end]]
    return shown


class Place(NamedTuple):
    turn_index: int
    position: int  # in the order of arrival
    ending: str  # the turn's last piece


class Transcript:
    """The turns in order of arrival, and ways to find one."""

    def __init__(self, turns: Iterable[Turn] = ()) -> None:
        self.turns: list[Turn] = []
        self.latest: dict[int, int] = {}  # the position of the newest turn at each index
        self.chars = 0
        # Filled on demand, so a session that never resends a history does not pay for it.
        self._places: dict[tuple[Role, str], list[Place]] = {}
        self._turns_placed = 0
        self.extend(turns)

    def extend(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self.latest[turn.index] = len(self.turns)
            self.turns.append(turn)
            self.chars += len(turn.text)

    def at(self, index: int) -> Turn | None:
        position = self.latest.get(index)
        return None if position is None else self.turns[position]

    def has(self, index: int, message: Message) -> bool:
        turn = self.at(index)
        return turn is not None and turn.text == message.text and turn.role is message.role

    def places(self, role: Role, spelt: str) -> Sequence[Place]:
        """Where a piece stands, on any branch: the newest turn with it at each index, lowest index first."""
        while self._turns_placed < len(self.turns):
            self._place(self.turns[self._turns_placed], self._turns_placed)
            self._turns_placed += 1
        return self._places.get((role, spelt), ())

    def unseen(self, message: Message) -> list[str]:
        """Its pieces that no turn has."""
        return [piece for piece in pieces_of(*message) if not self.places(message.role, spelling(piece))]

    def _place(self, turn: Turn, position: int) -> None:
        pieces = list(map(spelling, pieces_of(turn.role, turn.text)))
        place = Place(turn.index, position, pieces[-1])
        for piece in pieces:
            places = self._places.setdefault((turn.role, piece), [])
            start, end = bisect_left(places, (turn.index,)), bisect_left(places, (turn.index + 1,))
            places[start:end] = [place]
