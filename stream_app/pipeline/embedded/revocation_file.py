"""Revocations without Kafka: a JSONL file that the command appends to while the server reads it."""

import asyncio
import codecs
import os
from pathlib import Path
from typing import NoReturn

from pydantic import ValidationError

from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.pipeline.revocations import POLL_S, Revocation, Revocations


class RevocationFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "revocations.jsonl"
        self.where = str(self._path)

    async def append(self, revocation: Revocation) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.seek(max(0, file.tell() - 1))
                line_break = b"" if file.read(1) in (b"", b"\n") else b"\n"
                file.write(line_break + revocation.model_dump_json().encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise TurnwatchError(f"Cannot write to {self._path}: {error.strerror}.") from error

    async def load(self, known: Revocations) -> None:
        self._read_if_changed(known, None)

    async def follow(self, known: Revocations) -> NoReturn:
        version = None
        while True:
            version = self._read_if_changed(known, version)
            await asyncio.sleep(POLL_S)

    def _read_if_changed(self, known: Revocations, seen: object) -> object:
        """Returns what tells this version of the file from another."""
        began = known.clock()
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
                    known.add(Revocation.model_validate_json(line))
            except ValidationError as error:
                # Skipping it could let a revoked token back in.
                raise TurnwatchError(
                    f"Line {number} of {self._path} is damaged ({describe_invalid(error)}). Mend it."
                ) from None
        known.confirm(began)
        return version
