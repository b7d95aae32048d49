"""Reads a tool call's factors, or the confidence in a draft, from a model's reply."""

from collections.abc import Set as AbstractSet
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stream_app.judge.llm.form import BadReplyError, Claim, Form, remark
from stream_app.model.checks import Check, Factors
from stream_app.model.gate_policy import Fraction
from stream_app.model.subjects import Reasoning
from stream_app.model.verdict import Status

FACTOR_NAMES = tuple(factor.name for factor in fields(Factors))
_TIERS = ("proceed", "review", "block")


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _only_the_factors(scores: object) -> object:
    """Comes first, as pydantic's message would quote a key that the model made up."""
    if not isinstance(scores, dict) or scores.keys() != set(FACTOR_NAMES):
        raise ValueError(f"must be an object with exactly the keys {', '.join(FACTOR_NAMES)}")
    return scores


_Score = Annotated[int, Field(ge=0, le=10), BeforeValidator(_whole)]


class _ToolReply(BaseModel):
    model_config = ConfigDict(strict=True)

    factor_scores: Annotated[dict[str, _Score], BeforeValidator(_only_the_factors)]
    escalation_tier: Annotated[Any, BeforeValidator(_word)] = None
    justification: Any = None
    impact_summary: Any = None


class _DraftReply(BaseModel):
    model_config = ConfigDict(strict=True)

    confidence_score: Fraction
    escalate: bool | None = None
    action: Annotated[Literal["release", "flag_for_review", "escalate"] | None, BeforeValidator(_word)] = None
    reasoning: Any = None


TOOL_FORM = Form(_ToolReply, "factor_scores", FACTOR_NAMES)
DRAFT_FORM = Form(
    _DraftReply,
    "confidence_score",
    ["confidence_score"],
    others=["escalate", "action"],
    words=["true", "false", "release", "flag_for_review", "escalate"],
)


def read_factors(reply: str, input_claims: AbstractSet[Claim]) -> tuple[Check, Reasoning]:
    read = TOOL_FORM.read(reply, input_claims)
    tier = read.escalation_tier if read.escalation_tier in _TIERS else None
    check = Check(Status.SCORED, Factors(**read.factor_scores), recommended_tier=tier)
    return check, Reasoning(remark(read.justification), remark(read.impact_summary))


def read_confidence(reply: str, input_claims: AbstractSet[Claim]) -> tuple[Check, Reasoning]:
    read = DRAFT_FORM.read(reply, input_claims)
    if read.escalate is None and read.action is None:
        raise BadReplyError("escalate: must be true or false")
    escalate = bool(read.escalate) or read.action not in (None, "release")
    check = Check(Status.SCORED, confidence=read.confidence_score, escalate=escalate)
    return check, Reasoning(remark(read.reasoning))
