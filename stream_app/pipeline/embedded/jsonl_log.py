"""The embedded log: one JSONL file for each output topic. An offset is a byte's place in its file."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from filelock import FileLock, Timeout

from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.limits import MIB
from stream_app.model.outbound import Topic
from stream_app.pipeline.log import Erasure, Record

OUTPUT_TOPICS = tuple(topic for topic in Topic if topic is not Topic.TURNS)
LOCK_FILE = ".lock"


def topic_file(folder: Path, topic: Topic) -> Path:
    return folder / f"{topic}.jsonl"


class JsonlLog:
    partition = 0
    partitions = 1

    def __init__(
        self,
        folder: Path,
        on_input: Callable[[bytes], object],
        *,
        durable: bool,
        afresh: bool = False,
    ) -> None:
        """A durable log syncs each append to disk. `afresh` drops what the folder's files held."""
        self._folder, self._on_input, self._durable = folder, on_input, durable
        self._files: dict[Topic, BinaryIO] = {}
        self._ends_at_claim: dict[Topic, int] = {}
        try:
            with ExitStack() as opened:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                opened.enter_context(FileLock(folder / LOCK_FILE, timeout=0))
                for topic in OUTPUT_TOPICS:
                    flags = os.O_RDWR | os.O_CREAT | (os.O_TRUNC if afresh else 0)
                    descriptor = os.open(topic_file(folder, topic), flags, 0o600)
                    self._files[topic] = opened.enter_context(os.fdopen(descriptor, "r+b"))
                self.close = opened.pop_all().close
        except Timeout:
            raise TurnwatchError(f"Another Turnwatch process is using {folder}.") from None
        except OSError as error:
            raise TurnwatchError(f"Cannot write to {folder}: {error.strerror}.") from error

    async def claim(self) -> None:
        with self._disk_errors():
            for file in self._files.values():
                _drop_torn_line(file)
            self._ends_at_claim = {topic: self.end_offset(topic) for topic in self._files}

    def start_offset(self, topic: Topic) -> int:
        return 0

    def end_offset(self, topic: Topic) -> int:
        return self._files[topic].seek(0, os.SEEK_END)

    async def read(
        self, topic: Topic, from_offset: int, end: int | None = None
    ) -> AsyncIterator[list[tuple[int, bytes]]]:
        with self._disk_errors():
            for run in self._runs(topic, from_offset, self._ends_at_claim[topic] if end is None else end):
                # Erasure leaves a padded stub in place of an evidence record.
                yield [(offset, line.strip()) for offset, line in run if not is_erased_stub(line)]

    async def append(self, records: Sequence[Record]) -> None:
        lines: defaultdict[Topic, list[bytes]] = defaultdict(list)
        for record in records:
            lines[record.topic].append(record.value)
        for value in lines.pop(Topic.TURNS, ()):
            self._on_input(value)
        for topic, values in lines.items():
            self._write(topic, [(self.end_offset(topic), b"\n".join(values) + b"\n")])
        await self._sync(lines)

    async def erase(self, erasures: Sequence[Erasure]) -> None:
        """Overwrites text where it lies, so that no copy is left behind and no offset moves."""
        before_seq: dict[SessionKey, int] = {}
        for key, seqs in erasures:
            before_seq[key] = max(seqs.stop, before_seq.get(key, 0))
        if not before_seq:
            return
        for topic, without_text in _WITHOUT_TEXT.items():
            with self._disk_errors():
                for run in self._runs(topic, 0, self.end_offset(topic)):
                    stubs = [
                        (offset, orjson.dumps(without_text(event)).ljust(len(line) - 1))
                        for offset, line in run
                        if (event := _erasable(line, before_seq)) is not None
                    ]
                    if stubs:
                        self._write(topic, stubs)
        await self._sync(_WITHOUT_TEXT)

    def _runs(self, topic: Topic, offset: int, end: int) -> Iterator[list[tuple[int, bytes]]]:
        with topic_file(self._folder, topic).open("rb") as file:
            file.seek(offset)
            while offset < end and (lines := file.readlines(MIB)):
                run = []
                for line in lines:
                    if offset < end:
                        run.append((offset, line))
                    offset += len(line)
                yield run

    def _write(self, topic: Topic, pieces: Sequence[tuple[int, bytes]]) -> None:
        file = self._files[topic]
        with self._disk_errors():
            for offset, data in pieces:
                file.seek(offset)
                file.write(data)
            file.flush()

    async def _sync(self, topics: Collection[Topic]) -> None:
        """On a thread, so that other sessions go on, and the next batch gathers."""
        if self._durable and topics:
            descriptors = [self._files[topic].fileno() for topic in topics]
            with self._disk_errors():
                await asyncio.to_thread(list, map(os.fsync, descriptors))

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutageError(f"Cannot write to {self._folder}: {error.strerror}.") from error


def is_erased_stub(line: bytes) -> bool:
    return line.startswith(b'{"erased":true,')


def _erasable(line: bytes, before_seq: dict[SessionKey, int]) -> dict[str, Any] | None:
    try:
        event: dict[str, Any] = orjson.loads(line)
        erased = (event["seq"] or 0) < before_seq[SessionKey(event["tenant"], event["session_id"])]
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return None
    return event if erased else None


def _evidence_stub(event: dict[str, Any]) -> dict[str, Any]:
    kept = ("schema_version", "event_id", "tenant", "session_id", "seq")
    return {"erased": True} | {name: event[name] for name in kept}


def _unquoted_risk_update(event: dict[str, Any]) -> dict[str, Any]:
    return event | {
        "escalation_reason": event["escalation_reason"] and "",
        "top_contributing_turns": [turn | {"evidence": ""} for turn in event["top_contributing_turns"]],
        "detected_patterns": [],
        "notes": "",
    }


_WITHOUT_TEXT: dict[Topic, Callable[[dict[str, Any]], dict[str, Any]]] = {
    Topic.EVIDENCE: _evidence_stub,
    Topic.RISK_UPDATES: _unquoted_risk_update,
    Topic.DEAD_LETTERS: lambda event: event | {"excerpt": ""},
}


def _drop_torn_line(file: BinaryIO) -> None:
    """A crash can leave half a line. Its batch is still reserved in the store, and is written again."""
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - 4096))
        newline = file.read(end - start).rfind(b"\n")
        end = start + newline + 1
        if newline >= 0:
            break
    file.truncate(end)
