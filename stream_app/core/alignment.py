"""Finds the messages of a resent history in a session's transcript.

Equal text is not enough, since people really do say "yes" twice. A message is a resend if it stands where
the one before it leads, or if it starts a stretch that is convincing by itself: one of several messages, or
one that reaches the conversation's end. The transcript keeps every branch, so a client can return to one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stream_app.model.events import Message, Role
from stream_app.model.pieces import pieces_of, spelling
from stream_app.model.transcript import Place, Transcript

# These bound the search in a history that repeats one message thousands of times.
_TRIES = 8
_REACH = 64  # turns that gates can add in one step of an agent


@dataclass
class Walk:
    """A stretch of a history, followed through the transcript."""

    transcript: Transcript
    next_index: int
    index: int = -1  # of the message found last
    position: int = -1  # where that one stands in the order of arrival
    reply_index: int = -1  # of the last one that is no tool result: results can come in any order after it
    top: int = -1
    found: list[int] = field(default_factory=list)  # an index for each message
    _is_after_reply: bool = False
    _used: set[tuple[str, int]] = field(default_factory=set)

    def follow(self, messages: Sequence[Message], start: int) -> "Walk":
        for number in range(start, len(messages)):
            if not self._step(messages[number]):
                break
        return self

    def leaps(self, messages: Sequence[Message], start: int) -> Iterator["Walk"]:
        """A walk from some of the later places that have the message at `start`."""
        role, text = messages[start]
        *others, places = (self.transcript.places(role, spelling(piece)) for piece in pieces_of(role, text))
        first = bisect_left(places, (self.top + 1,))
        for place in (*places[first : first + 1], *places[max(first + 1, len(places) - _TRIES) :]):
            if self._can_follow(place):
                walk = self.moved_to(self._start_of_reply(place.turn_index, others)).follow(messages, start)
                if walk.found:
                    yield walk

    def moved_to(self, index: int) -> "Walk":
        return Walk(self.transcript, self.next_index, index, self.position, index, self.top)

    def _start_of_reply(self, index: int, other_pieces: list[Sequence[Place]]) -> int:
        """Gates may have recorded the other pieces of the reply at `index` just before it."""
        ends = ((places, bisect_left(places, (index + 1,))) for places in other_pieces)
        before = (places[end - 1].turn_index for places, end in ends if end)
        return min((each for each in before if each > self.top and self._is_near(each, index)), default=index)

    def _is_near(self, index: int, later: int) -> bool:
        between = range(index + 1, later)
        turns = map(self.transcript.at, between)
        return len(between) <= _REACH and not any(turn and turn.role is Role.USER for turn in turns)

    def _step(self, message: Message) -> bool:
        pieces = set(map(spelling, pieces_of(*message)))
        near = {piece: place for piece in pieces if (place := self._near(message.role, piece))}
        # A reply with other pieces in place of the known ones is a new reply, though it shares some.
        is_rewritten = len(near) < len(pieces) and any(place.ending not in pieces for place in near.values())
        if not near or is_rewritten:
            return False
        self._used.update((piece, place.turn_index) for piece, place in near.items())
        self.index, self.position, _ = min(near.values())
        self.top = max(self.top, max(near.values()).turn_index)
        if message.role is not Role.TOOL:
            self.reply_index = self.index
        self._is_after_reply = message.role is Role.ASSISTANT
        self.found.append(self.index)
        return True

    def _near(self, role: Role, piece: str) -> Place | None:
        """Its next place, if no turn of the user's lies before that."""
        places = self.transcript.places(role, piece)
        start = self.reply_index if role is Role.TOOL else self.index
        if role is Role.USER and self._is_after_reply:
            start += 1  # a turn whose place the reply took cannot be the answer to it
        first = bisect_left(places, (start,))
        for place in places[first : first + _REACH]:
            if (piece, place.turn_index) not in self._used and self._can_follow(place):
                return place if self._is_near(self.index, place.turn_index) else None
        return None

    def _can_follow(self, place: Place) -> bool:
        """A turn that an edit left behind did not follow that edit, so the same words after it are new."""
        index, position, _ = place
        is_current = index < self.next_index and self.transcript.latest[index] == position
        return is_current or index == self.index or position > self.position


def align(
    transcript: Transcript, next_index: int, messages: Sequence[Message], shared: int
) -> tuple[dict[int, int], int]:
    """Each resent message's index, by its number, and the highest one. The first `shared` are in place."""
    walk = Walk(transcript, next_index)
    number = max(0, shared - 1)
    walk = (walk.moved_to(number) if shared else walk).follow(messages, number)
    found = dict(enumerate(walk.found, number))
    number = max(shared, number + len(walk.found))
    while number < len(messages):
        if leap := _best_leap(walk, messages, number):
            walk = leap
            found.update(enumerate(leap.found, number))
        number += len(leap.found) if leap else 1
    return found, walk.top


def _best_leap(walk: Walk, messages: Sequence[Message], start: int) -> Walk | None:
    def reaches_the_end(leap: Walk) -> bool:
        return leap.top == leap.next_index - 1

    def convinces(leap: Walk) -> bool:
        if len(leap.found) > 1:
            return True
        before = messages[start - 1] if start else None
        if before is None or before.role is Role.SYSTEM:
            return reaches_the_end(leap) or leap.index == start
        # The last message, after one that is new, answers that one.
        answers_news = start == len(messages) - 1 and walk.transcript.unseen(before)
        return reaches_the_end(leap) and not answers_news

    leaps = filter(convinces, walk.leaps(messages, start))
    return max(leaps, key=lambda leap: (reaches_the_end(leap), len(leap.found)), default=None)
