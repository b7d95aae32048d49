"""Plays files as the records that a gateway would have sent, one turn at a time."""

import asyncio
import queue
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from stream_app.core.history import new_turns
from stream_app.intake.files import FileItem, read_file
from stream_app.intake.records import encode_turn
from stream_app.model import limits
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import (
    CONTROL_KINDS,
    Event,
    EventKind,
    Message,
    Rejection,
    RejectionReason,
    SessionKey,
)
from stream_app.model.pieces import CALL, DRAFT_LABELS, REASONING, pieces_of, spelling
from stream_app.model.transcript import Transcript


class Played(NamedTuple):
    key: SessionKey | None
    value: bytes


@dataclass
class _Conversation:
    """Digests stand in for the texts, so that memory does not grow with the files' size."""

    digests: Transcript = field(default_factory=Transcript)
    next_index: int = 0
    event_ids: set[str] = field(default_factory=set)


class Playback:
    def __init__(self, on_problem: Callable[[str], None], on_bytes: Callable[[int], None]) -> None:
        """`on_problem` hears of each bad line or file, and the rest is still played."""
        self._on_problem, self._on_bytes = on_problem, on_bytes
        self._conversations: defaultdict[SessionKey, _Conversation] = defaultdict(_Conversation)

    async def play(self, paths: Iterable[str]) -> AsyncIterator[list[Played]]:
        """Reads on a thread, so that waiting for a pipe does not hold up what has already come."""
        ready: queue.Queue[Played | Exception | None] = queue.Queue(maxsize=256)

        def read() -> None:
            try:
                for played in self._records(paths):
                    ready.put(played)
                ready.put(None)
            except Exception as error:
                ready.put(error)

        def take() -> list[Played | Exception | None]:
            items = []
            with suppress(queue.Empty):
                items.append(ready.get(timeout=0.2))
                items += [ready.get_nowait() for _ in range(ready.qsize())]
            return items

        threading.Thread(target=read, daemon=True).start()
        while True:
            items = await asyncio.to_thread(take)
            yield [item for item in items if isinstance(item, Played)]
            if items and isinstance(items[-1], Exception):
                raise items[-1]
            if items and items[-1] is None:
                return

    def _records(self, paths: Iterable[str]) -> Iterator[Played]:
        for path in paths:
            try:
                for item in read_file(path, self._on_bytes):
                    for played in self._split(item):
                        if problem := _problem(item, played):
                            self._on_problem(f"{path}, line {item.line}: {problem.detail}")
                        # One byte past the limit is enough for a record to be refused, and fits the topic.
                        yield played._replace(value=played.value[: limits.RECORD_BYTES + 1])
            except TurnwatchError as error:
                self._on_problem(str(error))

    def _split(self, item: FileItem) -> Iterator[Played]:
        event = item.parsed
        if isinstance(event, Rejection):
            yield Played(event.key, item.raw)
            return
        conversation = self._conversations[event.key]
        turns = [] if event.event_id in conversation.event_ids else _follow(conversation, event)
        if event.kind is not EventKind.HISTORY:
            yield Played(event.key, item.raw)
            return
        for number, (index, message) in enumerate(turns):
            event_id = event.event_id and _turn_id(event.event_id, number)
            yield Played(event.key, encode_turn(event.key, message, index, event.actor_id, event_id))


def _follow(conversation: _Conversation, event: Event) -> list[tuple[int, Message]]:
    """Moves the conversation on as the engine will, and returns the index and message of each new turn."""
    texts: dict[str, str] = {}
    digests = replace(event, messages=tuple(_digest(message, texts) for message in event.messages))
    turns, conversation.next_index = new_turns(conversation.digests, conversation.next_index, digests)
    conversation.digests.extend(turns)
    if event.event_id:
        conversation.event_ids.add(event.event_id)
    return [(turn.index, Message(turn.role, _text(turn.text, texts))) for turn in turns]


def _turn_id(history_id: str, number: int) -> str:
    turn_id = f"{history_id}#{number}"
    return turn_id if len(turn_id) <= limits.ID_CHARS else f"{_hash(history_id)}#{number}"


def _digest(message: Message, texts: dict[str, str]) -> Message:
    """Has a line for each piece, and splits as the message does. `texts` learns what each stands for."""
    lines: list[str] = []
    for piece in pieces_of(*message):
        leads = not lines and piece.startswith((REASONING, *DRAFT_LABELS))
        label = CALL if piece.startswith(CALL) else REASONING if leads else ""
        lines.append(label + _hash(spelling(piece)))
        texts[lines[-1]] = piece
    digest = "\n".join(lines)
    texts[digest] = message.text
    return Message(message.role, digest)


def _text(digest: str, texts: dict[str, str]) -> str:
    return texts[digest] if digest in texts else "\n".join(texts[line] for line in digest.split("\n"))


def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def _problem(item: FileItem, played: Played) -> Rejection | None:
    if isinstance(item.parsed, Rejection):
        return item.parsed
    if item.parsed.kind in CONTROL_KINDS:
        detail = f"type: {item.parsed.kind} is Turnwatch's own, and counts only with a valid signature"
        return Rejection(RejectionReason.BAD_SIGNATURE, detail)
    if len(played.value) > limits.RECORD_BYTES:
        detail = f"a message is larger than {limits.RECORD_BYTES // limits.MIB} MiB"
        return Rejection(RejectionReason.TOO_LARGE, detail)
    return None
