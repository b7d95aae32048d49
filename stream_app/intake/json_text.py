"""JSON as senders really write it. A flaw that leaves the meaning clear must not cost a turn."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from stream_app.model import limits

# Escaped backslashes and whole pairs are matched too, so that they are stepped over.
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w))")


class NestingError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested more than {limits.NESTING_LEVELS} levels deep")


def _integer(digits: str) -> int | str:
    """Python refuses to convert very long numbers, because that takes quadratic time."""
    return int(digits) if len(digits) <= sys.int_info.default_max_str_digits else digits


_LENIENT_DECODER = json.JSONDecoder(strict=False, parse_int=_integer)
_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, check_circular=False)


def load_json(data: bytes) -> Any:
    """Raises JSONDecodeError or NestingError. Every string in the result is valid Unicode."""
    try:
        value = from_json(data)  # not orjson, which rounds a long integer and refuses NaN
    except ValueError:
        value = _load_leniently(data)
    if data.count(b"{") + data.count(b"[") > limits.NESTING_LEVELS:
        _check_nesting(value)
    return value


def dump_json(value: Any) -> str:
    """The same text for the same value, whatever order its keys came in."""
    return _ENCODER.encode(value)


def repeats_a_key(text: str) -> bool:
    repeats: list[bool] = []
    with suppress(ValueError, RecursionError):
        json.loads(
            text, strict=False, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs))
        )
    return any(repeats)


def _load_leniently(data: bytes) -> Any:
    text = data.decode("utf-8-sig", "replace")
    try:
        return _LENIENT_DECODER.decode(_SURROGATE_ESCAPE.sub(lambda m: r"\ufffd" if m[1] else m[0], text))
    except RecursionError:
        raise NestingError from None


def _check_nesting(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING_LEVELS):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise NestingError
