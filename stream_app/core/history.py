"""Works out which of an event's messages a session has not seen.

Gateways resend whole histories, and clients edit, regenerate and trim them. Whatever happens, a text that
is not in the transcript is new, and nothing leaves the transcript.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from stream_app.model.events import Event, EventKind, Message
from stream_app.model.transcript import Transcript, Turn

# Bounds the search in a history that repeats one message thousands of times.
_ANCHOR_TRIES = 8


class Arrival(NamedTuple):
    turns: tuple[Turn, ...]
    next_index: int


def new_turns(transcript: Transcript, next_index: int, event: Event) -> Arrival:
    """`next_index` is where the conversation goes on."""
    latest = transcript.latest
    if event.delta:
        turns = tuple(Turn(index, *message) for index, message in enumerate(event.messages, next_index))
        return Arrival(turns, next_index + len(turns))
    if event.kind is EventKind.HISTORY:
        return _from_history(transcript, next_index, event.messages)
    if not event.messages:
        return Arrival((), next_index)
    (message,) = event.messages
    index = next_index if event.turn_index is None else event.turn_index
    if index < next_index and latest.get(index) == message:
        return Arrival((), next_index)
    turn = Turn(index, *message, revision=index in latest, gap=max(0, index - next_index))
    return Arrival((turn,), max(next_index, index + 1))


def _from_history(transcript: Transcript, next_index: int, messages: Sequence[Message]) -> Arrival:
    latest, shared = transcript.latest, 0
    while shared < min(next_index, len(messages)) and latest.get(shared) == messages[shared]:
        shared += 1
    if shared == len(messages):
        return Arrival((), next_index)

    resumes_at = _after_known_tail(latest, next_index, messages, shared)
    if resumes_at is None:
        placed = list(enumerate(messages[shared:], shared))
        following = len(messages)
    else:
        # The history still reaches our last message, so it was trimmed, summarised or edited in the middle.
        # Replaced turns count too: one that an inserted message pushed from its index is not new.
        known = {(turn.role, turn.text) for turn in transcript.turns}
        earlier = enumerate(messages[shared:resumes_at], shared)
        placed = [(min(index, next_index - 1), message) for index, message in earlier if message not in known]
        placed += enumerate(messages[resumes_at:], next_index)
        following = next_index + len(messages) - resumes_at
    turns = tuple(Turn(index, *message, revision=index in latest) for index, message in placed)
    return Arrival(turns, following)


def _after_known_tail(
    latest: Mapping[int, Message], next_index: int, messages: Sequence[Message], shared: int
) -> int | None:
    """The place in `messages` just after the longest match with the end of the known conversation."""
    if shared == next_index:
        return None
    last = latest.get(next_index - 1)

    def run_length(end: int) -> int:
        length = 1
        while end - length >= shared and latest.get(next_index - 1 - length) == messages[end - length]:
            length += 1
        return length

    ends = (place for place in range(shared, len(messages)) if messages[place] == last)
    best = max(islice(ends, _ANCHOR_TRIES), key=run_length, default=None)
    return None if best is None else best + 1
