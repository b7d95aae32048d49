"""Reads one session, and erases text."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict, model_validator

from stream_app.core.project import notice
from stream_app.core.shadow import in_shadow, shown
from stream_app.core.standing import standing
from stream_app.model import limits
from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.clock import as_datetime
from stream_app.model.events import SessionKey
from stream_app.model.inbound import OptionalId
from stream_app.model.outbound import ReviewNotice, Shadow
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Cause, Trajectory
from stream_app.pipeline.erasure import Erased, erase_text
from stream_app.store.formats import read_pages
from stream_app.web.bodies import body_schema, read_model
from stream_app.web.errors import RequestError, problems
from stream_app.web.service import (
    DEFAULT_WAIT_S,
    Admin,
    Anyone,
    TenantQuery,
    Wait,
    reads_text,
    service_of,
    tenant_for,
)

router = APIRouter()


@dataclass(frozen=True)
class SessionView:
    tenant: str | None
    session_id: str
    seq: int
    updated_at: datetime
    actor_id: str | None
    turn_index: int | None
    action: Action
    routing: Routing
    reasons: tuple[Reason | Cause, ...]
    user_message: str | None
    threshold_applied: float | None
    cumulative_risk_score: float | None
    risk_trajectory: Trajectory | None
    harm_category: str | None
    reviews: list[ReviewNotice]
    turns: list[Turn] | None  # not for a gateway
    shadow: Shadow | None


@router.get("/v1/sessions/{session_id:path}", responses=problems(404))
async def get_session(
    request: Request,
    caller: Anyone,
    session_id: Annotated[str, Path(min_length=1, max_length=limits.ID_CHARS)],
    tenant: TenantQuery = None,
) -> SessionView:
    """The session's standing and live reviews. Reviewers and analysts also get its stored turns."""
    service, key = service_of(request), SessionKey(tenant_for(caller, tenant), session_id)
    state = await service.hub.state(key)
    if state is None:
        raise RequestError(404, "not_found", "There is no such session.")
    turns, verdict = None, state.verdict
    in_queues = caller.queues is None or any(review.queue in caller.queues for review in state.reviews)
    if reads_text(caller) and in_queues:
        pages = read_pages(await service.hub.backend.store_of(key).texts(key))
        turns = [turn for page in pages.values() for turn in page.turns]
    policy = service.policy_for(key)
    enforced, _, shadow = shown(standing(state, policy), None, in_shadow(state, policy))
    return SessionView(
        *key,
        seq=state.seq,
        updated_at=as_datetime(state.updated_at_ms),
        actor_id=state.actor_id,
        turn_index=state.turn_index,
        **vars(enforced),
        cumulative_risk_score=verdict.score if verdict else None,
        risk_trajectory=verdict.trajectory if verdict else None,
        harm_category=verdict.harm_category if verdict else None,
        reviews=[notice(key, review) for review in state.reviews if caller.reaches(review.queue)],
        turns=turns,
        shadow=shadow,
    )


class ErasureRequest(BaseModel):
    """Names a session, an actor, or both."""

    model_config = ConfigDict(strict=True, extra="forbid")

    session_id: OptionalId = None
    actor_id: OptionalId = None
    tenant: OptionalId = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.session_id or self.actor_id):
            raise ValueError("session_id: missing, and there is no actor_id in its place")
        return self


@router.post(
    "/v1/erasures",
    responses={202: {"model": Erased}} | problems(400, 404, 408, 413),
    openapi_extra=body_schema("ErasureRequest"),
)
async def post_erasure(
    request: Request, response: Response, caller: Admin, wait: Wait = DEFAULT_WAIT_S
) -> Erased:
    """Removes the text of a session, or of all an actor's sessions. Restrictions and the audit stay."""
    service, wanted = service_of(request), await read_model(request, ErasureRequest)
    tenant, named = tenant_for(caller, wanted.tenant), filter(None, [wanted.session_id])
    outcome = await erase_text(service.hub, service.keyring, tenant, named, wanted.actor_id, wait)
    if outcome.queued or not outcome.caught_up:
        response.status_code = 202
    elif not outcome.erased:
        raise RequestError(404, "not_found", "There is no such session.")
    return outcome
