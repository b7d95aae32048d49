"""The policy's tables for tools, answers and review queues."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from stream_app.model import limits
from stream_app.model.rulings import Tier

_YEAR_S = 366 * 86_400


def _lower_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.lower(): each for key, each in value.items()}
    return value.lower() if isinstance(value, str) else value


Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,63}$")]
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.ID_CHARS)]
Seconds = Annotated[float, Field(gt=0, le=_YEAR_S, allow_inf_nan=False)]
ToolScore = Annotated[float, Field(ge=0, le=10, multiple_of=0.1, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, le=1, multiple_of=0.01, allow_inf_nan=False)]
Approvers = Annotated[int, Field(ge=1, le=5)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Weights(Table):
    irreversibility: Weight
    blast_radius: Weight
    data_sensitivity: Weight
    financial_impact: Weight
    compliance_exposure: Weight

    @model_validator(mode="after")
    def _sum_to_one(self) -> Self:
        if (total := round(sum(weight for _, weight in self), 2)) != 1:
            raise ValueError(f"they must add up to 1, not {total}")
        return self


class ToolGate(Table):
    weights: Weights
    proceed_max: ToolScore
    review_max: ToolScore
    critical_factor: Annotated[int, Field(ge=0, le=11)]
    repeat_limit: Annotated[int, Field(ge=0, le=limits.SESSION_INPUTS)]
    repeat_penalty: ToolScore
    review_data_classes: list[Word]
    approvers: Approvers
    queue: Name
    use_within_s: Seconds
    contact: Name

    @model_validator(mode="after")
    def _rise(self) -> Self:
        if self.proceed_max > self.review_max:
            raise ValueError(f"proceed_max ({self.proceed_max}) must not be above review_max")
        return self


class Tool(Table):
    tier: Annotated[Tier, BeforeValidator(_lower_case)]
    roles: list[Word] | None = None
    approvers: Approvers | None = None
    queue: Name | None = None
    description: Sentence | None = None


class AnswerGate(Table):
    thresholds: Annotated[dict[Word, Fraction], BeforeValidator(_lower_case)]
    queue: Name


class Reviews(Table):
    queue: Name
    claim_s: Seconds
    open_per_session: Annotated[int, Field(ge=1, le=100)]
    new_risk_margin: Fraction
    sample_share: Fraction
    sample_after_s: Seconds
    sample_queue: Name


class Queue(Table):
    deadline_s: Seconds
    urgent_deadline_s: Seconds | None = None
    next: Name | None = None
