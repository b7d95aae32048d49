"""What a judge is asked about one tool call or one draft answer, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass

from stream_app.model.events import SessionKey
from stream_app.model.subjects import Draft, Reasoning, ToolCall
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Cause, Exchange, JudgeCall, Status


@dataclass(frozen=True)
class Factors:
    """Each from 0, no risk, to 10."""

    irreversibility: int
    blast_radius: int
    data_sensitivity: int
    financial_impact: int
    compliance_exposure: int


@dataclass(frozen=True)
class Check:
    """Numbers and fixed names only. The status is `not_asked` also when the judge cannot do this task."""

    status: Status
    factors: Factors | None = None  # of a scored tool call
    confidence: float | None = None  # of a scored draft
    escalate: bool = False  # the model's own wish for a draft, which is honoured
    recommended_tier: str | None = None  # the model's own for a tool call: recorded, never obeyed
    cause: Cause | None = None
    retry_after_s: float | None = None
    call: JudgeCall | None = None


NOT_CHECKED = Check(Status.NOT_ASKED)


@dataclass(frozen=True)
class CheckQuestion:
    key: SessionKey
    subject: ToolCall | Draft
    earlier_turns: Sequence[Turn] = ()  # the newest few, for a tool call
    tool_description: str | None = None  # from the policy's registry


@dataclass(frozen=True)
class CheckAnswer:
    check: Check
    reasoning: Reasoning | None = None
    exchanges: tuple[Exchange, ...] = ()
