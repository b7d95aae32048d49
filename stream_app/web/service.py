"""What the routes work with, and who may call them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from stream_app.audit.keys import Keyring
from stream_app.model import limits
from stream_app.model.events import SessionKey
from stream_app.model.policy import Policy
from stream_app.pipeline.hub import Hub
from stream_app.pipeline.live_policy import LivePolicy
from stream_app.web.auth import Authenticator, AuthError, Caller, Role
from stream_app.web.errors import RequestError
from stream_app.web.metrics import Metrics

DEFAULT_WAIT_S = 35  # a little over the judge's default deadline
READERS = frozenset({Role.REVIEWER, Role.ANALYST, Role.ADMIN})

Wait = Annotated[
    float, Query(ge=0, le=300, allow_inf_nan=False, description="Seconds to wait for the decision.")
]
TenantQuery = Annotated[
    str | None, Query(max_length=limits.ID_CHARS, description="Only for a token that is not for one tenant.")
]


@dataclass(frozen=True)
class Service:
    hub: Hub
    live: LivePolicy
    keyring: Keyring
    authenticator: Authenticator
    metrics: Metrics

    @property
    def policy(self) -> Policy:
        """The whole policy that is now in force."""
        return self.live.current.policy

    def policy_for(self, key: SessionKey) -> Policy:
        return self.policy.for_session(key)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _with_role(*roles: Role, or_header: str | None = None) -> Callable[..., Awaitable[Caller]]:
    allowed = {*roles, Role.ADMIN}

    async def caller(request: Request, bearer: _Bearer) -> Caller:
        token = bearer.credentials if bearer else or_header and request.headers.get(or_header)
        if not token:
            raise AuthError("Send `Authorization: Bearer TOKEN`. `turnwatch token` makes one.")
        found = await service_of(request).authenticator.authenticate(token)
        if allowed.isdisjoint(found.roles):
            raise RequestError(403, "forbidden", f"This needs the role {' or '.join(sorted(allowed))}.")
        return found

    return caller


Gateway = Annotated[Caller, Depends(_with_role(Role.GATEWAY))]
# LiteLLM sends its guardrail's `api_key` in this header.
KeyedGateway = Annotated[Caller, Depends(_with_role(Role.GATEWAY, or_header="x-api-key"))]
Reviewer = Annotated[Caller, Depends(_with_role(Role.REVIEWER))]
Reader = Annotated[Caller, Depends(_with_role(*READERS))]
Admin = Annotated[Caller, Depends(_with_role())]
Anyone = Annotated[Caller, Depends(_with_role(*Role))]


def tenant_for(caller: Caller, named: str | None) -> str | None:
    if caller.tenant is not None and named and named != caller.tenant:
        raise RequestError(403, "forbidden", "tenant: this token is for another tenant")
    return caller.tenant or named or None


def reads_text(caller: Caller) -> bool:
    return not READERS.isdisjoint(caller.roles)
