"""A permanent log without Kafka: a JSONL file that a command appends to while the server reads it."""

import asyncio
import codecs
import os
from pathlib import Path
from typing import NoReturn

from stream_app.model.errors import TurnwatchError
from stream_app.pipeline.permanent_log import POLL_S, Reader


class PermanentFile:
    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.jsonl"
        self.where = str(self._path)

    async def append(self, record: bytes) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(max(0, file.tell() - 1))
                line_break = b"" if file.read(1) in (b"", b"\n") else b"\n"
                file.write(line_break + record + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise TurnwatchError(f"Cannot write to {self._path}: {error.strerror}.") from error

    async def load(self, reader: Reader) -> None:
        self._read_if_changed(reader, None)

    async def follow(self, reader: Reader) -> NoReturn:
        version = None
        while True:
            version = self._read_if_changed(reader, version)
            await asyncio.sleep(POLL_S)

    def _read_if_changed(self, reader: Reader, seen: object) -> object:
        """Returns what tells this version of the file from another."""
        began = reader.clock()
        try:
            status = self._path.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
            content = b"" if version == seen else self._path.read_bytes()
        except FileNotFoundError:
            version, content = None, b""
        except OSError as error:
            raise TurnwatchError(f"Cannot read {self._path}: {error.strerror}.") from error
        for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
            try:
                if line.strip():
                    reader.read(line)
            except TurnwatchError as error:
                # Skipping it could let a revoked token back in, or roll a policy back.
                raise TurnwatchError(
                    f"Line {number} of {self._path} is damaged ({error}). Mend it."
                ) from None
        reader.confirm(began)
        return version
