"""Works out which of an event's messages a session has not seen.

Gateways resend whole histories, and clients edit, regenerate and trim them. Whatever happens, a text that
is not in the transcript is new, and nothing leaves the transcript.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from stream_app.core.alignment import Walk, align
from stream_app.model.events import Event, EventKind, Message, Role
from stream_app.model.pieces import CALL, pieces_of
from stream_app.model.transcript import Transcript, Turn


class Arrival(NamedTuple):
    turns: tuple[Turn, ...]
    next_index: int


def new_turns(transcript: Transcript, next_index: int, event: Event) -> Arrival:
    """`next_index` is where the conversation goes on."""
    if event.kind is EventKind.HISTORY:
        return (_from_delta if event.delta else _from_history)(transcript, next_index, event.messages)
    if not event.messages:
        return Arrival((), next_index)
    (message,) = event.messages
    index = next_index if event.turn_index is None else event.turn_index
    if index < next_index and _is_repeat(transcript, index, message):
        return Arrival((), next_index)
    turn = Turn(index, *message, revision=index in transcript.latest, gap=max(0, index - next_index))
    return Arrival((turn,), max(next_index, index + 1))


def _is_repeat(transcript: Transcript, index: int, message: Message) -> bool:
    """The same words are new again once the turn that they answer has been replaced."""
    before = transcript.at(index - 1)
    return transcript.has(index, message) and not (
        before and before.revision and transcript.latest[index - 1] > transcript.latest[index]
    )


def _from_history(transcript: Transcript, next_index: int, messages: Sequence[Message]) -> Arrival:
    shared, most = 0, min(next_index, len(messages))
    while shared < most and transcript.has(shared, messages[shared]):
        shared += 1
    if shared == len(messages):
        return Arrival((), next_index)
    if shared == next_index == len(transcript.turns):  # the usual case: it has only ever grown
        return _placed(transcript, (), messages[shared:], next_index)

    found, top = align(transcript, next_index, messages, shared)
    known = max(found, default=shared - 1) + 1
    edits = _edits(transcript, messages, found, range(shared, known))
    following = _remainders(transcript, messages, found) + list(messages[known:])
    # A gate sees calls that a history never shows, and leaving those out is no edit.
    in_reply = known > 0 and messages[known - 1].role in (Role.ASSISTANT, Role.TOOL)
    goes_on = known == len(messages) or (in_reply and _only_calls(transcript, range(top + 1, next_index)))
    return _placed(transcript, edits, following, max(top + 1, next_index) if goes_on else top + 1)


def _from_delta(transcript: Transcript, next_index: int, messages: Sequence[Message]) -> Arrival:
    """Its start may have come already, as a request before its reply, or through a gate."""
    prompts = list(takewhile(lambda message: message.role is Role.SYSTEM, messages))
    rest = messages[len(prompts) :]
    walks = Walk(transcript, next_index).leaps(rest, 0) if rest else ()
    overlap = max((walk.found for walk in walks if walk.top == next_index - 1), key=len, default=[])
    if overlap and len(overlap) == len(rest) and not _is_gated_reply(rest):
        overlap = []  # all of it again is said again, as a turn that is sent twice is
    following = [prompt for prompt in prompts if transcript.unseen(prompt)]
    following += _remainders(transcript, rest, dict(enumerate(overlap)))
    return _placed(transcript, (), [*following, *rest[len(overlap) :]], next_index)


def _is_gated_reply(messages: Sequence[Message]) -> bool:
    only_replies = all(message.role is Role.ASSISTANT for message in messages)
    return only_replies or pieces_of(*messages[-1])[-1].startswith(CALL)


def _edits(
    transcript: Transcript, messages: Sequence[Message], found: Mapping[int, int], numbers: range
) -> list[tuple[int, Message]]:
    """New text among the resent messages, such as a summary. Each stands in for a turn at about its place."""
    edits: list[tuple[int, Message]] = []
    index, waiting = numbers.start - 1, list[Message]()
    for number in numbers:
        if number in found:
            edits += [(min(place, found[number]), each) for place, each in enumerate(waiting, index + 1)]
            index, waiting = found[number], []
        else:
            waiting.append(messages[number])
    return [(place, message) for place, message in edits if transcript.unseen(message)]


def _remainders(
    transcript: Transcript, messages: Sequence[Message], found: Mapping[int, int]
) -> list[Message]:
    """What is new in replies that came in part before, such as the words beside a gated call."""
    replies = (messages[number] for number in found if messages[number].role is Role.ASSISTANT)
    return [
        Message(Role.ASSISTANT, "\n".join(pieces)) for pieces in map(transcript.unseen, replies) if pieces
    ]


def _only_calls(transcript: Transcript, indices: range) -> bool:
    turns = map(transcript.at, indices)
    return all(turn and turn.role is Role.ASSISTANT and turn.text.startswith(CALL) for turn in turns)


def _placed(
    transcript: Transcript, edits: Iterable[tuple[int, Message]], following: Sequence[Message], start: int
) -> Arrival:
    placed = (*edits, *enumerate(following, start))
    turns = tuple(Turn(index, *message, revision=index in transcript.latest) for index, message in placed)
    return Arrival(turns, start + len(following))
