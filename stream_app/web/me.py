"""Tells a caller what their token allows."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request

from stream_app.model.policy import Policy, Variant
from stream_app.web.auth import Role
from stream_app.web.errors import problems
from stream_app.web.service import Anyone, service_of

router = APIRouter()


@dataclass(frozen=True)
class Me:
    name: str
    roles: list[Role]
    tenant: str | None
    queues: list[str] | None
    shadow: Literal["none", "some", "all"]  # of the sessions that the token reaches


@router.get("/v1/me", responses=problems())
async def get_me(request: Request, caller: Anyone) -> Me:
    """The token's name, roles and reach, and whether the policy is in shadow mode there."""
    shadows = [each.policy.shadow for each in variants_for(service_of(request).policy, caller.tenant)]
    queues = None if caller.queues is None else sorted(caller.queues)
    shadow: Literal["none", "some", "all"] = "all" if all(shadows) else "some" if any(shadows) else "none"
    return Me(caller.name, sorted(caller.roles), caller.tenant, queues, shadow)


def variants_for(policy: Policy, tenant: str | None) -> list[Variant]:
    """With no tenant, those of every tenant."""
    own = tenant if tenant in policy.tenants else None
    return [each for each in policy.variants.values() if tenant is None or each.tenant == own]
