"""Takes labels that come after the fact, such as incidents."""

from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict

from stream_app.model.events import Hindsight, Label, SessionKey
from stream_app.model.inbound import SessionFields
from stream_app.pipeline.labelling import record_label
from stream_app.web.bodies import body_schema, read_model
from stream_app.web.errors import RequestError, problems
from stream_app.web.events import Undecided, undecided
from stream_app.web.service import DEFAULT_WAIT_S, Reader, Wait, service_of, tenant_for

router = APIRouter()


class LabelRequest(SessionFields):
    model_config = ConfigDict(extra="forbid")

    label: Label


@router.post(
    "/v1/labels",
    response_model=Hindsight,
    responses={202: {"model": Undecided}} | problems(400, 404, 408, 413),
    openapi_extra=body_schema("LabelRequest"),
)
async def post_label(request: Request, caller: Reader, wait: Wait = DEFAULT_WAIT_S) -> Hindsight | Response:
    """Records what a session turned out to be, for tuning and its actor's strikes."""
    service, body = service_of(request), await read_model(request, LabelRequest)
    key = SessionKey(tenant_for(caller, body.tenant), body.session_id)
    if caller.queues is not None:
        raise RequestError(403, "forbidden", "This token labels only the reviews of its queues.")
    if await service.hub.state(key) is None:
        raise RequestError(404, "not_found", "There is no such session.")
    hindsight = Hindsight(body.label, caller.name)
    input_id, decided = await record_label(service.hub, service.keyring, key, hindsight, wait)
    return hindsight if decided else undecided(input_id)
