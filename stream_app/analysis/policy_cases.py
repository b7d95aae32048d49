"""Runs a user's expected score-to-action cases through the real rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from stream_app.core.step import step
from stream_app.core.tool_gate import needs_score
from stream_app.model.actions import Action
from stream_app.model.checks import Check, Factors
from stream_app.model.decision import CallFacts, Decision, DraftFacts, Facts
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.events import EventKind
from stream_app.model.gate_policy import Fraction, Sentence, Table, Word
from stream_app.model.policy import Policy
from stream_app.model.rulings import OF_CALLS, Ruled
from stream_app.model.state import SessionState
from stream_app.model.toml_files import parse_toml, read_toml_text
from stream_app.model.verdict import NOT_ASKED, JudgeCall, Outcome, Status, Trajectory, Verdict

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
_AnyCase = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
_CALL = JudgeCall("case", "", "", may_terminate=True)
_NEEDS = {
    **dict.fromkeys(("confidence", "category", "trajectory", "strikes"), "score"),
    **dict.fromkeys(("factors", "user_role", "data_classes"), "tool"),
    "risk_level": "answer_confidence",
}


class Case(Table):
    """A new session: a user turn for each score, and then perhaps one tool call or one answer."""

    name: Sentence | None = None
    expect: OneOrMore[_AnyCase] = Field(min_length=1)  # for the last step, or for each
    tenant: Word | None = None
    arm: Literal["control", "treatment"] | None = None  # None for both
    score: OneOrMore[Fraction] = Field(default_factory=list)
    confidence: Fraction = 0.9
    category: Word | None = None
    trajectory: Trajectory = Field(Trajectory.BENIGN, strict=False)
    strikes: float = Field(0, ge=0, allow_inf_nan=False)
    tool: Word | None = None
    factors: list[Annotated[int, Field(ge=0, le=10)]] | None = Field(None, min_length=5, max_length=5)
    user_role: OneOrMore[Word] = Field(default_factory=list)
    data_classes: list[Word] = Field(default_factory=list)
    answer_confidence: Fraction | None = None
    risk_level: Word | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.tool and self.answer_confidence is not None:
            raise ValueError("give tool or answer_confidence, not both")
        for key in sorted(self.model_fields_set & _NEEDS.keys()):
            if _NEEDS[key] not in self.model_fields_set:
                raise ValueError(f"{key}: needs {_NEEDS[key]}")
        possible: list[list[str]] = [list(Action)] * len(self.score)
        if self.tool or self.answer_confidence is not None:
            possible.append([each for each in Ruled if (each in OF_CALLS) == bool(self.tool)])
        if not possible:
            raise ValueError("give score, tool or answer_confidence")
        if len(self.expect) not in (1, len(possible)):
            raise ValueError(f"expect: give the last result, or one for each of the {len(possible)} steps")
        for expected, words in zip(self.expect, possible[-len(self.expect) :], strict=True):
            if expected not in words:
                raise ValueError(f"expect: must be one of {', '.join(words)}")
        return self


@dataclass(frozen=True)
class Result:
    case: int  # counted from 1
    name: str | None
    arm: str | None
    expected: list[str]
    got: list[str]
    reasons: list[str]  # of the first step that missed, or else of the last

    @property
    def missed(self) -> bool:
        return self.got != self.expected


def check_cases(path: Path, policy: Policy) -> list[Result]:
    name = f"The cases file {path}"
    tables = parse_toml(read_toml_text(path, name), name)
    cases = tables.pop("case", None)
    if tables or not cases or not isinstance(cases, list):
        found = f"{min(tables)}: unknown key. " if tables else ""
        raise TurnwatchError(f"{name} is not valid: {found}Start each case with [[case]].")
    results: list[Result] = []
    for number, table in enumerate(cases, 1):
        try:
            results += _results(number, Case.model_validate(table), policy)
        except ValueError as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else error
            raise TurnwatchError(f"{name} is not valid: case {number}: {cause}") from None
    return results


def _results(number: int, case: Case, policy: Policy) -> Iterator[Result]:
    if case.category and case.category not in policy.categories:
        raise ValueError(f"category: the policy has no {case.category}")
    tenant = case.tenant if case.tenant in policy.tenants else None
    variants = [
        each
        for each in policy.variants.values()
        if each.tenant == tenant and case.arm in (None, each.arm or "control")
    ]
    if not variants:
        raise ValueError("arm: the policy has no experiment")
    for variant in variants:
        decisions = list(_play(case, variant.policy))[-len(case.expect) :]
        got = [str(each.ruling.decision if each.ruling else each.standing.action) for each in decisions]
        misses = (each for each, a, b in zip(decisions, got, case.expect, strict=True) if a != b)
        telling = next(misses, decisions[-1])
        reasons = [str(reason) for reason in (telling.ruling or telling.standing).reasons]
        yield Result(number, case.name, variant.arm, case.expect, got, reasons)


def _play(case: Case, policy: Policy) -> Iterator[Decision]:
    state = SessionState()

    def facts(kind: EventKind, **more: Any) -> Facts:
        return Facts(case.tenant, "case", "case", kind, state.next_index, state.next_index + 1, **more)

    for score in case.score:
        verdict = Verdict(
            score, case.trajectory, case.confidence, False, (), Action.CONTINUE, 1, case.category
        )
        turn = facts(
            EventKind.TURN, new_turns=1, new_turns_to_judge=1, new_user_turns=1, strikes=case.strikes
        )
        yield (decision := step(state, turn, Outcome(Status.SCORED, verdict, call=_CALL), policy, 0))
        state = decision.state
    if case.tool:
        call = CallFacts(case.tool, "call", tuple(case.user_role), tuple(case.data_classes))
        check = None
        if case.factors and needs_score(state, call, policy):
            check = Check(Status.SCORED, Factors(*case.factors))
        yield step(state, facts(EventKind.TOOL_CALL, call=call), NOT_ASKED, policy, 0, check)
    if case.answer_confidence is not None:
        draft = DraftFacts("draft", case.risk_level, has_answer=True, has_context=True)
        check = Check(Status.SCORED, confidence=case.answer_confidence)
        yield step(state, facts(EventKind.ANSWER, draft=draft), NOT_ASKED, policy, 0, check)
