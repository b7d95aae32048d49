"""Follows the depth of JSON as it arrives, so that a body is refused before it is read whole."""

from itertools import accumulate

from stream_app.intake.json_text import NestingError
from stream_app.model import limits

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class NestingGauge:
    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaping = False

    def feed(self, chunk: bytes) -> None:
        """Raises NestingError."""
        plain = (b"\\" + chunk if self._escaping else chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escaping = plain.endswith(b"\\")
        parts = plain.split(b'"')
        steps = b"".join(parts[self._in_string :: 2]).translate(_STEPS, _NOT_BRACKETS)
        self._in_string ^= len(parts) % 2 == 0
        depths = list(accumulate(memoryview(steps).cast("b"), initial=self._depth))
        if max(depths) > limits.NESTING_LEVELS:
            raise NestingError
        self._depth = depths[-1]
