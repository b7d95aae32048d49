"""The action feed without Kafka: follows actions.jsonl, and keeps its offset in a file beside it."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from pydantic import BaseModel, NonNegativeInt, ValidationError

from stream_app.model.errors import TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.pipeline.action_feed import ActionReader
from stream_app.pipeline.embedded.jsonl_log import topic_file

_POLL_S = 0.2
_RUN_BYTES = 64 * 1024
_STORE_EVERY_S = 10  # while no action needs anything


class _Position(BaseModel):
    offset: NonNegativeInt
    memo: str = ""


class ActionFile:
    def __init__(self, folder: Path, name: str) -> None:
        self._actions, self._stored = topic_file(folder, Topic.ACTIONS), folder / f"{name}.json"

    async def prepare(self) -> None:
        with self._disk_errors():
            if self._stored.exists():
                self._load()
                return
            self._stored.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The end of the last whole line: the engine cuts off a torn one, and writes over it.
            offset = max(0, self._size() - _RUN_BYTES)
            self._store(_Position(offset=offset + sum(map(len, self._lines(offset)))))

    async def follow(self, reader: ActionReader) -> NoReturn:
        with self._disk_errors():
            stored, stored_at = self._load(), time.monotonic()
            offset, reader.memo = stored.offset, stored.memo
            while True:
                if offset > self._size():  # the file was replaced
                    offset = 0
                lines = self._lines(offset)
                for line in lines:
                    offset += len(line)
                    if await reader.read(line) or time.monotonic() - stored_at > _STORE_EVERY_S:
                        position = _Position(offset=offset, memo=reader.memo)
                        await asyncio.to_thread(self._store, position)
                        stored_at = time.monotonic()
                await asyncio.sleep(0 if sum(map(len, lines)) >= _RUN_BYTES else _POLL_S)

    def _size(self) -> int:
        return self._actions.stat().st_size if self._actions.exists() else 0

    def _lines(self, offset: int) -> list[bytes]:
        if offset >= self._size():
            return []
        with self._actions.open("rb") as file:
            file.seek(offset)
            return [line for line in file.readlines(_RUN_BYTES) if line.endswith(b"\n")]

    def _load(self) -> _Position:
        try:
            return _Position.model_validate_json(self._stored.read_bytes())
        except ValidationError:
            raise TurnwatchError(
                f"{self._stored} is damaged. Delete it to go on from the newest action."
            ) from None

    def _store(self, position: _Position) -> None:
        draft = self._stored.with_suffix(".draft")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(position.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._stored)

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TurnwatchError(f"Cannot use {error.filename or self._stored}: {error.strerror}.") from error
