"""A session's turns. They are only ever added to, so an edit cannot remove a probe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from stream_app.model.events import Message, Role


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


class Transcript:
    """The turns in order of arrival, and the newest message at each index."""

    def __init__(self, turns: Iterable[Turn] = ()) -> None:
        self.turns: list[Turn] = []
        self.latest: dict[int, Message] = {}
        self.chars = 0
        self.extend(turns)

    def extend(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self.turns.append(turn)
            self.chars += len(turn.text)
            self.latest[turn.index] = Message(turn.role, turn.text)
