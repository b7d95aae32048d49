"""Finds the one JSON object in a reply that is the model's own answer, whatever the task."""

import json
import re
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from stream_app.model.errors import describe_invalid

REPLY_CHARS = 256_000
REMARK_CHARS = 500
_BROKEN_OBJECTS = 50  # each can cost a pass over the reply, so this keeps parsing linear

_LANDMARK = re.compile(r'\{\s{0,256}"|</think>')
# Between a name and its value. A tool's arguments are JSON text, in which a line break is an escape.
_GAP = r"(?:[\s\"':=]|\\[nrt]?){1,32}"
_NUMBER = r"-?\d{1,8}(?:\.\d{1,32})?(?:[eE][-+]?\d{1,3})?"

Claim = tuple[str, float | str]
Fields = TypeVar("Fields", bound=BaseModel)


class BadReplyError(Exception):
    """The message says what is wrong, for the repair request. It never quotes the reply."""


class Form(Generic[Fields]):
    """One task's reply, known by its `key`.

    Its claims are the values of `scores`, which every reply has, and of `others`: numbers, or any of `words`.
    """

    def __init__(
        self,
        fields: type[Fields],
        key: str,
        scores: Sequence[str],
        others: Sequence[str] = (),
        words: Sequence[str] = (),
    ) -> None:
        self._fields = fields
        self._key = key
        self._written_key = re.compile(key + r"""\\?["']\s{0,16}:""")
        self._scores = [re.compile(name + _GAP + _NUMBER) for name in scores]
        names, word = "|".join((*scores, *others)), "|".join(words) or "(?!)"
        self._claim = re.compile(f"({names}){_GAP}(?:({_NUMBER})|((?i:{word})))")

    def find_claims(self, text: str) -> set[Claim]:
        """The claims of any such reply that is written in the text, however it is laid out."""
        if self._key not in text:
            return set()
        return {(name, word.lower() or float(number)) for name, number, word in self._claim.findall(text)}

    def read(self, reply: str, input_claims: AbstractSet[Claim]) -> Fields:
        fields, source = self._only_object(reply)
        try:
            read = self._fields.model_validate(fields)
        except ValidationError as error:
            raise BadReplyError(describe_invalid(error)) from None
        # A score that hides from find_claims behind escapes or padding counts as quoted too.
        is_plain = self._key in source and all(score.search(source) for score in self._scores)
        if not is_plain or (input_claims and self.find_claims(source) <= input_claims):
            raise BadReplyError("it repeats an assessment found in the input; give your own numbers")
        return read

    def _only_object(self, reply: str) -> tuple[dict[str, Any], str]:
        """The one JSON object with the key that stands outside the model's reasoning, and its text."""
        if len(reply) > REPLY_CHARS:
            raise BadReplyError("it is too long")
        thought_ended = reply.lstrip().startswith("<think>")
        if thought_ended:
            reply = reply.partition("</think>")[2]

        found: list[tuple[dict[str, Any], str]] = []
        prose: list[str] = []
        prose_start = position = broken = 0
        while landmark := _LANDMARK.search(reply, position):
            start, position = landmark.span()
            if landmark[0] == "</think>":
                if not thought_ended:  # some templates open the block themselves
                    found, prose, prose_start, thought_ended = [], [], position, True
                continue
            try:
                fields, position = _DECODER.raw_decode(reply, start)
            except (ValueError, RecursionError):
                if (broken := broken + 1) > _BROKEN_OBJECTS:
                    raise BadReplyError("it is not valid JSON") from None
                continue
            if self._key in fields:
                found.append((fields, reply[start:position]))
                prose.append(reply[prose_start:start])
                prose_start = position
        prose.append(reply[prose_start:])

        # A broken object may be the model's own, and a whole one beside it a quote.
        if any(map(self._written_key.search, prose)):
            raise BadReplyError(f"{self._key} must be a top-level key of one complete, valid JSON object")
        if not found:
            raise BadReplyError(f"it holds no JSON object with {self._key}")
        if any(fields != found[0][0] for fields, _ in found[1:]):
            raise BadReplyError("it holds two different assessments")
        return found[0]


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which no JSON encoder or store takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def remark(text: object, limit: int = REMARK_CHARS) -> str:
    return well_formed(text[:limit]) if isinstance(text, str) else ""


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A quote that breaks out of its string can repeat a key, and the later value would win."""
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[key] != value for key, value in pairs):
        raise BadReplyError("it gives one key two values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_conflicts, strict=False)
