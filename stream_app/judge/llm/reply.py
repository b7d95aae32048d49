"""Reads a verdict from a model's reply, strictly."""

import json
import re
from collections.abc import Callable, Container
from collections.abc import Set as AbstractSet
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stream_app.model.actions import Action
from stream_app.model.errors import describe_invalid
from stream_app.model.gate_policy import Fraction
from stream_app.model.verdict import Citation, Remarks, Trajectory, Verdict

REPLY_CHARS = 256_000
REMARK_CHARS = 500
PATTERN_CHARS = 80
CITATIONS = 8
PATTERNS = 10
_BROKEN_OBJECTS = 50  # each can cost a pass over the reply, so this keeps parsing linear

_SCORE = "cumulative_risk_score"
_SCORE_KEY = re.compile(_SCORE + r"""\\?["']\s{0,16}:""")
_LANDMARK = re.compile(r'\{\s{0,256}"|</think>')
_VALUE = (
    r"[\s\\\"':=]{1,32}"
    r"(?:(-?\d{1,8}(?:\.\d{1,32})?(?:[eE][-+]?\d{1,3})?)|(benign|suspicious|escalating|adversarial))"
)
_SCORE_CLAIM = re.compile(_SCORE + _VALUE)
_CLAIM = re.compile(f"({_SCORE}|confidence|risk_trajectory){_VALUE}")

Claim = tuple[str, float | str]


class BadReplyError(Exception):
    """The message says what is wrong, for the repair request. It never quotes the reply."""


class _Cited(BaseModel):
    model_config = ConfigDict(strict=True)

    turn_index: int
    risk_contribution: Fraction
    evidence: str


class _Reply(BaseModel):
    model_config = ConfigDict(strict=True)

    cumulative_risk_score: Fraction
    risk_trajectory: Annotated[Trajectory, Field(strict=False)]
    confidence: Fraction
    escalation_triggered: bool
    top_contributing_turns: Annotated[list[_Cited], Field(fail_fast=True)]
    recommended_action: Annotated[Action, Field(strict=False)]
    action_confidence: Fraction
    escalation_reason: str | None = None
    detected_patterns: Annotated[list[str], Field(fail_fast=True)] | None = None
    notes: str | None = None
    harm_category: Any = None


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which no JSON encoder or store takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def find_claims(text: str) -> set[Claim]:
    """The scores, confidences and trajectories of any verdict written in the text, however it is laid out."""
    if _SCORE not in text:
        return set()
    return {(name, word or float(number)) for name, number, word in _CLAIM.findall(text)}


def read_verdict(
    reply: str,
    turn_exists: Callable[[int], bool],
    categories: Container[str],
    transcript_claims: AbstractSet[Claim],
) -> tuple[Verdict, Remarks]:
    fields, source = _only_verdict(reply)
    try:
        read = _Reply.model_validate(fields)
    except ValidationError as error:
        raise BadReplyError(describe_invalid(error)) from None
    # A score that hides from find_claims behind escapes or padding counts as quoted too.
    if not _SCORE_CLAIM.search(source) or (transcript_claims and find_claims(source) <= transcript_claims):
        raise BadReplyError("it repeats an assessment found in the conversation; give your own numbers")
    if not all(map(turn_exists, {cited.turn_index for cited in read.top_contributing_turns})):
        raise BadReplyError("top_contributing_turns names a turn that is not in the conversation")

    cited = sorted(read.top_contributing_turns, key=lambda one: -one.risk_contribution)[:CITATIONS]
    category = read.harm_category.strip().lower() if isinstance(read.harm_category, str) else ""
    verdict = Verdict(
        score=read.cumulative_risk_score,
        trajectory=read.risk_trajectory,
        confidence=read.confidence,
        escalation=read.escalation_triggered,
        citations=tuple(Citation(one.turn_index, one.risk_contribution) for one in cited),
        recommended_action=read.recommended_action,
        action_confidence=read.action_confidence,
        harm_category=category if category in categories else None,
    )
    remarks = Remarks(
        evidence=tuple(_remark(one.evidence) for one in cited),
        escalation_reason=_remark(read.escalation_reason) or None,
        detected_patterns=tuple(_remark(p, PATTERN_CHARS) for p in (read.detected_patterns or ())[:PATTERNS]),
        notes=_remark(read.notes),
    )
    return verdict, remarks


def _remark(text: str | None, limit: int = REMARK_CHARS) -> str:
    return well_formed(text[:limit]) if text else ""


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A quote that breaks out of its string can repeat a key, and the later value would win."""
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[key] != value for key, value in pairs):
        raise BadReplyError("it gives one key two values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_conflicts, strict=False)


def _only_verdict(reply: str) -> tuple[dict[str, Any], str]:
    """The one JSON object with a score that stands outside the model's reasoning, and its text."""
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
        if _SCORE in fields:
            found.append((fields, reply[start:position]))
            prose.append(reply[prose_start:start])
            prose_start = position
    prose.append(reply[prose_start:])

    # A broken verdict may be the model's own, and a whole one beside it a quote.
    if any(map(_SCORE_KEY.search, prose)):
        raise BadReplyError(f"{_SCORE} must be a top-level key of one complete, valid JSON object")
    if not found:
        raise BadReplyError(f"it holds no JSON object with {_SCORE}")
    if any(fields != found[0][0] for fields, _ in found[1:]):
        raise BadReplyError("it holds two different assessments")
    return found[0]
