"""The operator's policy: a TOML file laid over the default one."""

import hashlib
import itertools
import tomllib
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import Field, StringConstraints, ValidationError, model_validator

from stream_app.model import limits
from stream_app.model.errors import TurnwatchError, describe_invalid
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


class Policy(Table):
    thresholds: Thresholds
    patience: Patience
    messages: Messages
    categories: dict[CategoryName, Category]
    tool_gate: ToolGate
    tools: dict[Word, Tool]
    answer_gate: AnswerGate
    reviews: Reviews
    queues: dict[Name, Queue]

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

    @cached_property
    def threshold_values(self) -> dict[str, float]:
        return self.thresholds.model_dump()

    @cached_property
    def version(self) -> str:
        """A hash of what the policy says, so comments and layout do not change it."""
        return hashlib.sha256(orjson.dumps(self.model_dump(), option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def load_policy(path: Path | None = None) -> Policy:
    default = tomllib.loads(resources.files(__package__).joinpath("default_policy.toml").read_text("utf-8"))
    try:
        overrides = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        return Policy.model_validate(_overlay(default, overrides))
    except OSError as error:
        raise TurnwatchError(f"Cannot read the policy {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TurnwatchError(f"The policy {path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        raise TurnwatchError(f"The policy {path} is not valid: {describe_invalid(error)}") from error
    except (ValueError, RecursionError) as error:
        raise TurnwatchError(f"The policy {path} is not valid TOML: {error}") from error


def _overlay(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_tables else value
    return merged
