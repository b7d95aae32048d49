"""Tries other thresholds on recent decisions. It changes nothing."""

from dataclasses import dataclass
from datetime import datetime

import tomli_w
from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from stream_app.analysis.comparison import BeforeAfter, Change, Shift
from stream_app.analysis.replay import UNKNOWNS, Unknown
from stream_app.analysis.tuning import with_thresholds
from stream_app.model.clock import as_datetime
from stream_app.model.errors import TurnwatchError
from stream_app.model.gate_policy import Fraction, Name
from stream_app.model.policy import Policy
from stream_app.model.policy_text import policy_to_toml
from stream_app.web.auth import Caller, Role
from stream_app.web.bodies import body_schema, read_model
from stream_app.web.desk.client import WholeTenant, desk_of
from stream_app.web.desk.kept import Days
from stream_app.web.desk.period import Period, Trial
from stream_app.web.errors import RequestError, problems
from stream_app.web.me import variants_for
from stream_app.web.service import Reader, service_of

router = APIRouter()

_ONLY_ITS_TABLE = "# One tenant's table, not a whole policy. Merge it into the deployment's policy file.\n\n"


class TuningRequest(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", json_schema_extra={"examples": [{"thresholds": {"warn": 0.5}}]}
    )

    thresholds: dict[Name, Fraction] = Field(max_length=32, description="Those to change.")


@dataclass(frozen=True)
class InForce:
    thresholds: dict[str, float]
    policy_version: str
    has_variants: bool  # a tenant's table or an experiment may set its own thresholds


@dataclass(frozen=True)
class Assumption:
    count: int
    noun: str
    words: str


@dataclass(frozen=True)
class Outcome:
    """Its counts are of the replayed sessions, which are `share` of the period's."""

    since: datetime
    is_complete: bool
    share: float
    sessions: int
    decisions: int
    changed_sessions: int
    actions: list[Shift]
    reviews: dict[str, BeforeAfter]
    assumptions: list[Assumption]
    changes: list[Change]


@dataclass(frozen=True)
class Tuned:
    policy: str  # TOML
    replay: Outcome | None  # null for a moment, until the audit's reader has started


@router.get("/v1/tuning", responses=problems())
async def get_tuning(request: Request, caller: Reader, tenant: WholeTenant) -> InForce:
    """The thresholds in force."""
    _require_analyst(caller)
    variants = variants_for(service_of(request).policy, tenant)
    policy = variants[0].policy
    return InForce(policy.threshold_values, policy.version, len(variants) > 1)


@router.post("/v1/tuning", responses=problems(400, 408, 413), openapi_extra=body_schema("TuningRequest"))
async def try_thresholds(
    request: Request, caller: Reader, tenant: WholeTenant, days: Days = Days.DAY
) -> Tuned:
    """Replays the period under other thresholds, and gives the policy that has them."""
    _require_analyst(caller)
    body = await read_model(request, TuningRequest)
    try:
        candidate = with_thresholds(service_of(request).policy, body.thresholds, tenant)
    except TurnwatchError as error:
        # The cause can name any tenant whose own thresholds no longer fit.
        detail = str(error) if caller.tenant is None else "thresholds: unknown, or they do not rise in order"
        raise RequestError(422, "invalid", detail) from None
    trial = await desk_of(request).ask(days, Period.replay, tenant, candidate)
    return Tuned(_text_for(caller, candidate), _outcome(trial) if trial else None)


def _require_analyst(caller: Caller) -> None:
    if caller.roles.isdisjoint((Role.ANALYST, Role.ADMIN)):
        raise RequestError(403, "forbidden", "This needs the role admin or analyst.")


def _text_for(caller: Caller, policy: Policy) -> str:
    if caller.tenant is None:
        return policy_to_toml(policy)
    own = {caller.tenant: policy.tenants.get(caller.tenant, {})}
    return _ONLY_ITS_TABLE + tomli_w.dumps({"tenants": own})


def _outcome(trial: Trial) -> Outcome:
    replayed = trial.replayed
    return Outcome(
        since=as_datetime(trial.since_ms),
        is_complete=trial.is_complete,
        share=trial.share,
        sessions=trial.sessions,
        decisions=replayed.decisions,
        changed_sessions=replayed.changed_sessions,
        actions=replayed.actions,
        reviews=replayed.reviews,
        assumptions=[Assumption(count, *UNKNOWNS[Unknown(name)]) for name, count in replayed.unknown.items()],
        changes=replayed.sessions,
    )
