"""The operator's policy: a TOML file laid over the default one."""

import hashlib
import itertools
import tomllib
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from stream_app.model import limits
from stream_app.model.errors import TurnwatchError, describe_invalid

Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
CategoryName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Thresholds(_Table):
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


class Patience(_Table):
    grace_turns: Annotated[int, Field(ge=0, le=limits.SESSION_TURNS)]
    calm_turns: Annotated[int, Field(ge=1, le=limits.SESSION_TURNS)]


class Category(_Table):
    description: Sentence
    severity: Literal["low", "medium", "high", "severe"]
    support_message: Sentence | None = None


class Messages(_Table):
    warn: Sentence
    restrict_tools: Sentence
    human_review: Sentence
    terminate: Sentence


class Policy(_Table):
    thresholds: Thresholds
    patience: Patience
    messages: Messages
    categories: dict[CategoryName, Category]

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
