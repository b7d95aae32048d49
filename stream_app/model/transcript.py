"""A session's turns. They are only ever added to, so an edit cannot remove a probe."""

from collections.abc import Iterable
from dataclasses import dataclass

from stream_app.model.events import Message, Role


@dataclass(frozen=True)
class Turn:
    index: int  # the message's place in the conversation, from 0
    role: Role
    text: str
    revision: bool = False  # it replaces an earlier turn with the same index
    gap: int = 0  # messages just before it that never arrived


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
