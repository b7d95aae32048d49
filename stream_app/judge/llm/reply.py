"""Reads a verdict from a model's reply, strictly."""

from collections.abc import Callable, Container
from collections.abc import Set as AbstractSet
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from stream_app.judge.llm.form import BadReplyError, Claim, Form, remark
from stream_app.model.actions import Action
from stream_app.model.gate_policy import Fraction
from stream_app.model.verdict import Citation, Remarks, Trajectory, Verdict

PATTERN_CHARS = 80
CITATIONS = 8
PATTERNS = 10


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


_SCORE = "cumulative_risk_score"
_FORM = Form(_Reply, _SCORE, [_SCORE], others=["confidence", "risk_trajectory"], words=list(Trajectory))
find_claims = _FORM.find_claims


def read_verdict(
    reply: str,
    turn_exists: Callable[[int], bool],
    categories: Container[str],
    transcript_claims: AbstractSet[Claim],
) -> tuple[Verdict, Remarks]:
    read = _FORM.read(reply, transcript_claims)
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
        evidence=tuple(remark(one.evidence) for one in cited),
        escalation_reason=remark(read.escalation_reason) or None,
        detected_patterns=tuple(remark(p, PATTERN_CHARS) for p in (read.detected_patterns or ())[:PATTERNS]),
        notes=remark(read.notes),
    )
    return verdict, remarks
