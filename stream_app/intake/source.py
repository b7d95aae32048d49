"""A file or standard input, plain or gzip, as chunks of text."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from stream_app.intake.splitting import CHUNK_CHARS
from stream_app.model.errors import TurnwatchError

_GZIP_FIRST_BYTE = b"\x1f"  # a pipe may not have the second one yet


class Source:
    """A failure ends the chunks and waits in `failure`, so that the text before it is still used."""

    def __init__(self, path: str, on_bytes: Callable[[int], None] | None) -> None:
        self._path = path
        self._on_bytes = on_bytes
        self.name = "standard input" if path == "-" else path
        self.failure: TurnwatchError | None = None

    def chunks(self) -> Iterator[str]:
        try:
            # Not sys.stdin.buffer: Python aborts at exit if a thread is still waiting inside that.
            piped = self._path == "-"
            with open(sys.stdin.fileno() if piped else self._path, "rb", 0, closefd=not piped) as file:
                raw = io.BufferedReader(_Counted(file, self._on_bytes), CHUNK_CHARS)
                zipped = raw.peek(1).startswith(_GZIP_FIRST_BYTE)
                yield from filter(None, _decode(gzip.GzipFile(fileobj=raw) if zipped else raw))
        except EOFError:
            self._fail("the gzip data is cut off")
        except (gzip.BadGzipFile, zlib.error):
            self._fail("the gzip data is corrupt")
        except IsADirectoryError:
            self._fail("it is a folder. Name the files in it")
        except OSError as error:
            self._fail(error.strerror or "the read failed")
        except UnicodeError:
            self._fail("its text encoding is unknown. Save it as UTF-8")

    def _fail(self, cause: str) -> None:
        self.failure = TurnwatchError(f"Cannot read {self.name}: {cause}.")


def _decode(stream: "gzip.GzipFile | io.BufferedReader[_Counted]") -> Iterator[str]:
    # Not a TextIOWrapper, whose read waits for a pipe to fill the whole chunk.
    decoder = codecs.getincrementaldecoder(json.detect_encoding(stream.peek(4)))("replace")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while data := stream.read1(CHUNK_CHARS):
        yield lines.decode(data)
    yield lines.decode(b"", final=True)


class _Counted(io.RawIOBase):
    def __init__(self, file: Any, on_bytes: Callable[[int], None] | None) -> None:
        self._file = file
        self._on_bytes = on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        if data and self._on_bytes:
            self._on_bytes(len(data))
        return len(data)
