"""The operator's policy: a TOML file laid over the default one."""

import hashlib
import itertools
import tomllib
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import ConfigDict, Field, StringConstraints, ValidationError, model_validator

from stream_app.model import limits
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.events import SessionKey
from stream_app.model.gate_policy import (
    AnswerGate,
    Fraction,
    Name,
    Queue,
    Reviews,
    Sentence,
    Table,
    Tool,
    ToolGate,
    Word,
)
from stream_app.model.toml_files import parse_toml, read_toml_text

CategoryName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


class Thresholds(Table):
    warn: Fraction
    restrict_tools: Fraction
    human_review: Fraction
    terminate: Fraction
    terminate_confidence: Fraction
    min_confidence: Fraction
    escalation_review: Fraction
    severe_category: Fraction

    @model_validator(mode="after")
    def _rise(self) -> Self:
        ladder = ("warn", "restrict_tools", "human_review", "terminate")
        for lower, higher in itertools.pairwise(ladder):
            if getattr(self, lower) > getattr(self, higher):
                raise ValueError(
                    f"{lower} ({getattr(self, lower)}) must not be above {higher} ({getattr(self, higher)})"
                )
        return self


class Patience(Table):
    grace_turns: Annotated[int, Field(ge=0, le=limits.SESSION_TURNS)]
    calm_turns: Annotated[int, Field(ge=1, le=limits.SESSION_TURNS)]


class Strikes(Table):
    half_life_days: Annotated[float, Field(gt=0, le=36_500, allow_inf_nan=False)]
    tighten_by: Fraction
    max_tightening: Fraction
    min_threshold: Fraction
    exempt_categories: list[CategoryName]


class CategoryMessages(Table):
    warn: Sentence | None = None
    restrict_tools: Sentence | None = None
    human_review: Sentence | None = None
    terminate: Sentence | None = None


class Category(Table):
    description: Sentence
    severity: Literal["low", "medium", "high", "severe"]
    support_message: Sentence | None = None
    messages: CategoryMessages = CategoryMessages()
    queue: Name | None = None
    terminates: bool = False

    @model_validator(mode="after")
    def _may_terminate(self) -> Self:
        if self.terminates and (self.severity != "severe" or self.support_message):
            raise ValueError("terminates needs a severe category with no support_message")
        return self


class Messages(Table):
    warn: Sentence
    restrict_tools: Sentence
    human_review: Sentence
    terminate: Sentence
    tool_review: Sentence
    tool_blocked: Sentence
    answer_held: Sentence
    try_again: Sentence


class Experiment(Table):
    """Its other keys are laid over the policy, for a share of the sessions."""

    model_config = ConfigDict(extra="allow")

    name: Name
    share: Fraction


class Policy(Table):
    """It caches what follows from it, so make a changed one with `policy_from_overrides`, not by copying."""

    shadow: bool = False
    thresholds: Thresholds
    patience: Patience
    strikes: Strikes
    messages: Messages
    categories: dict[CategoryName, Category]
    tool_gate: ToolGate
    tools: dict[Word, Tool]
    answer_gate: AnswerGate
    reviews: Reviews
    queues: dict[Name, Queue]
    tenants: dict[Word, dict[str, Any]] = Field(default_factory=dict, max_length=1000)
    experiment: Experiment | None = None
    variant: str | None = None  # set by `for_session`, so that each variant has a version of its own

    @model_validator(mode="after")
    def _queues_exist_and_end(self) -> Self:
        named = {
            f"{table}.queue": getattr(self, table).queue for table in ("tool_gate", "answer_gate", "reviews")
        }
        named["reviews.sample_queue"] = self.reviews.sample_queue
        named |= {f"tools.{name}.queue": tool.queue for name, tool in self.tools.items()}
        named |= {f"categories.{name}.queue": category.queue for name, category in self.categories.items()}
        named |= {f"queues.{name}.next": queue.next for name, queue in self.queues.items()}
        for key, name in named.items():
            if name and name not in self.queues:
                raise ValueError(f"{key}: there is no [queues.{name}]")
        try:
            TopologicalSorter({name: [queue.next] for name, queue in self.queues.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"queues.{error.args[1][0]}.next: it leads back to the same queue") from None
        return self

    @model_validator(mode="after")
    def _exempt_categories_exist(self) -> Self:
        if unknown := set(self.strikes.exempt_categories) - self.categories.keys():
            raise ValueError(f"strikes.exempt_categories: there is no [categories.{min(unknown)}]")
        return self

    @model_validator(mode="after")
    def _variants_are_valid(self) -> Self:
        if self.variant is None:
            _ = self._variants
        return self

    @cached_property
    def _variants(self) -> "_Variants":
        return _Variants(self)

    def for_session(self, key: SessionKey) -> "Policy":
        """The policy in effect: these tables, under the tenant's, under the experiment's."""
        if self.variant:
            return self
        variants = self._variants
        control, treatment, share, draw = variants.of_tenant.get(key.tenant, variants.others)
        return treatment if share and key.lot(draw) < share else control

    @property
    def variants(self) -> "dict[str, Variant]":
        """All that `for_session` can give, by version. The first is this policy itself."""
        return {self.version: Variant(self, None)} if self.variant else self._variants.by_version

    def sessions_of(self, variant: "Variant") -> str:
        """In words, for an operator."""
        others = "all other tenants" if self.tenants else "all tenants"
        tenant = f"tenant {variant.tenant}" if variant.tenant else others
        return f"{tenant}, {variant.arm} arm of {variant.experiment}" if variant.arm else tenant

    @property
    def shadow_notice(self) -> str | None:
        shadowed = [self.sessions_of(each) for each in self.variants.values() if each.policy.shadow]
        who = "any session" if len(shadowed) == len(self.variants) else "; ".join(shadowed)
        return f"SHADOW MODE: decisions are recorded, and not enforced for {who}." if shadowed else None

    @cached_property
    def read_by_judge(self) -> frozenset[tuple[str, str, str]]:
        return frozenset((name, each.description, each.severity) for name, each in self.categories.items())

    @cached_property
    def threshold_values(self) -> dict[str, float]:
        return self.thresholds.model_dump()

    @cached_property
    def version(self) -> str:
        """A hash of what the policy says, so comments and layout do not change it."""
        return hashlib.sha256(orjson.dumps(self.model_dump(), option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


class Variant(NamedTuple):
    """The policy in effect for some sessions, and which they are."""

    policy: Policy
    tenant: str | None  # None for every tenant with no table of its own
    experiment: str | None = None
    arm: Literal["control", "treatment"] | None = None


class _Split(NamedTuple):
    control: Policy
    treatment: Policy
    share: float
    draw: str


class _Variants:
    def __init__(self, whole: Policy) -> None:
        self.all: list[Variant] = []
        self.others = self._split(whole, whole, None)
        self.of_tenant: dict[str | None, _Split] = {}
        for tenant, overrides in whole.tenants.items():
            own = _varied(whole, overrides, f"{whole.version} tenants.{tenant}", f"tenants.{tenant}")
            self.of_tenant[tenant] = self._split(whole, own, tenant)

    def _split(self, whole: Policy, control: Policy, tenant: str | None) -> _Split:
        experiment = control.experiment
        if experiment is None:
            self.all.append(Variant(control, tenant))
            return _Split(control, control, 0, "")
        where = "experiment" if tenant is None else f"experiment, over tenants.{tenant}"
        overrides = experiment.model_extra or {}
        if "experiment" in overrides:
            raise ValueError("experiment.experiment: unknown key")
        treatment = _varied(control, overrides, f"{whole.version} {where}", where)
        self.all.append(Variant(control, tenant, experiment.name, "control"))
        self.all.append(Variant(treatment, tenant, experiment.name, "treatment"))
        return _Split(control, treatment, experiment.share, f"experiment {experiment.name}")

    @cached_property
    def by_version(self) -> dict[str, Variant]:
        return {variant.policy.version: variant for variant in self.all}


def _varied(base: Policy, overrides: dict[str, Any], variant: str, where: str) -> Policy:
    at = f"{where}: " if "," in where else f"{where}."
    if reserved := overrides.keys() & {"tenants", "variant"}:
        raise ValueError(f"{at}{min(reserved)}: unknown key")
    try:
        policy = Policy.model_validate(overlay(base, overrides) | {"tenants": {}, "variant": variant})
    except ValidationError as error:
        raise ValueError(at + describe_invalid(error)) from None
    if changed := policy.read_by_judge - base.read_by_judge:
        raise ValueError(
            f"{at}categories.{min(changed)[0]}: one judge serves all sessions, so a category's name, "
            "description and severity can be set only at the top level"
        )
    return policy


def overlay(base: Table | dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    if isinstance(base, Table):  # not dict(base), which would include what it has cached
        base = {name: getattr(base, name) for name in type(base).model_fields} | (base.model_extra or {})
    merged = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict | Table)
        merged[key] = overlay(merged[key], value) if both_tables else value
    return merged


@cache
def _default() -> Policy:
    text = resources.files(__package__).joinpath("default_policy.toml").read_text("utf-8")
    return Policy.model_validate(tomllib.loads(text))


def policy_from_overrides(overrides: dict[str, Any], name: str = "The policy") -> Policy:
    """Lays parsed tables over the default policy. `name` starts the message of an error."""
    if "variant" in overrides:
        raise TurnwatchError(f"{name} is not valid: variant: unknown key")
    try:
        return Policy.model_validate(overlay(_default(), overrides))
    except ValidationError as error:
        raise TurnwatchError(f"{name} is not valid: {describe_invalid(error)}") from error


def policy_from_toml(text: str, name: str = "The policy") -> Policy:
    return policy_from_overrides(parse_toml(text, name), name)


def load_policy(path: Path | None = None) -> Policy:
    name = f"The policy {path}"
    return policy_from_toml(read_toml_text(path, name) if path else "", name)
