"""The gate: an event in, its action out."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson
from fastapi import APIRouter, Request, Response

from stream_app.core.project import project
from stream_app.core.shadow import in_shadow
from stream_app.core.standing import ruling_message, standing
from stream_app.intake.encoding import encode_event
from stream_app.intake.records import read_document, unwrapped
from stream_app.model import limits
from stream_app.model.actions import Reason
from stream_app.model.clock import now_ms
from stream_app.model.decision import Decision, Facts
from stream_app.model.errors import OutageError
from stream_app.model.events import CONTROL_KINDS, Event, Rejection, SessionKey
from stream_app.model.outbound import ActionEvent
from stream_app.model.rulings import Ruled, Ruling
from stream_app.model.state import SessionState
from stream_app.model.verdict import NOT_ASKED
from stream_app.pipeline.hub import Heard, SessionFullError
from stream_app.pipeline.inputs import oversized
from stream_app.web.auth import Caller
from stream_app.web.bodies import body_schema, read_json, refused
from stream_app.web.errors import RequestError, problems
from stream_app.web.service import DEFAULT_WAIT_S, Gateway, Service, Wait, service_of, tenant_for

router = APIRouter()

# Read by hand, since FastAPI would validate each declared parameter on every turn.
_SESSION_PARAMETERS = [
    {"name": name, "in": place, "schema": {"type": "string"}, "description": "For a body with no session."}
    for name, place in (("session_id", "query"), ("X-Session-Id", "header"))
]


@dataclass(frozen=True)
class Undecided:
    """Accepted, and not decided yet. Do not proceed."""

    input_id: str
    decided: Literal[False] = False


def undecided(input_id: str) -> Response:
    return Response(orjson.dumps(Undecided(input_id)), 202, media_type="application/json")


@router.post(
    "/v1/events",
    response_model=ActionEvent,
    responses={202: {"model": Undecided}} | problems(400, 408, 413),
    openapi_extra=body_schema("GatewayEvent") | {"parameters": _SESSION_PARAMETERS},
)
async def post_event(request: Request, caller: Gateway, wait: Wait = DEFAULT_WAIT_S) -> Response:
    """Takes any inbound event, and answers with its action."""
    document = await read_json(request, limits.HTTP_BODY_BYTES)
    in_query, in_header = request.query_params.get("session_id"), request.headers.get("x-session-id", "")
    if in_query or in_header:
        # Headers are decoded as Latin-1, and the same id in a body is UTF-8.
        document = _in_session(document, in_query, in_header.encode("latin-1").decode(errors="replace"))
    event = read_document(document)
    if isinstance(event, Rejection):
        raise refused(event)
    service = service_of(request)
    input_id, heard = await decide_event(service, caller, event, wait)
    if heard is None:
        return undecided(input_id)
    ruling = heard.action["ruling"]
    service.metrics.actions.labels(heard.action["action"], ruling["decision"] if ruling else "").inc()
    return Response(heard.data, media_type="application/json")


def _in_session(document: Any, *session_ids: str | None) -> Any:
    if not isinstance(document, dict):
        return document
    event = unwrapped(document)
    if isinstance(event, Rejection):
        raise refused(event)
    named = {str(each) for each in (event.get("session_id"), *session_ids) if each not in (None, "")}
    if len(named) > 1:
        raise RequestError(422, "invalid", "session_id: the body, the query and the header do not agree")
    return event | {"session_id": named.pop()}


async def decide_event(
    service: Service, caller: Caller, event: Event, wait_s: float
) -> tuple[str, Heard | None]:
    """The input's id, and its action unless the wait ran out."""
    if event.kind in CONTROL_KINDS:
        raise RequestError(403, "forbidden", f"type: {event.kind} is Turnwatch's own")
    key = SessionKey(tenant_for(caller, event.key.tenant), event.key.session_id)
    may_be_a_repeat, input_id = event.event_id is not None, event.event_id or uuid.uuid4().hex
    request_id = uuid.uuid4().hex if event.tool_call or event.draft else None
    event = replace(event, key=key, event_id=input_id, request_id=request_id)
    value = encode_event(event)
    if rejection := oversized(event, value):
        raise refused(rejection)

    if may_be_a_repeat:
        with suppress(OutageError):  # the log can still take it
            if await service.hub.was_decided(key, event.kind, input_id):
                return input_id, await _standing_alone(service, event, input_id)
    try:
        heard = await service.hub.decide(key, input_id, value, wait_s, refused_if_full=True)
    except SessionFullError:
        return input_id, await _standing_alone(service, event, input_id, Reason.SESSION_HELD)
    if heard and request_id and (heard.action["ruling"] or {}).get("request_id") != request_id:
        # Another request got in first under the same id, and this ruling is for that one alone.
        return input_id, await _standing_alone(service, event, input_id)
    if heard is None and wait_s and service.policy_for(key).shadow:
        with suppress(OutageError):  # "not decided" would stop the gateway, and so enforce something
            return input_id, await _standing_alone(service, event, input_id, Reason.UNDECIDED)
    return input_id, heard


async def _standing_alone(
    service: Service, event: Event, input_id: str, reason: Reason = Reason.REPEAT
) -> Heard | None:
    """For an input that gets no decision of its own. It clears nothing, or one approval could run twice."""
    stored, policy, ruling = await service.hub.state(event.key), service.policy_for(event.key), None
    state = stored or SessionState(updated_at_ms=now_ms())
    state = replace(state, shadow=in_shadow(state, policy))
    if not state.shadow and (stored is None or reason is Reason.UNDECIDED):
        return None
    if event.tool_call or event.draft:
        denial = Ruled.BLOCK if event.tool_call else Ruled.ESCALATE
        ruling = Ruling(denial, (reason,), event.call_id, retryable=reason is not Reason.SESSION_HELD)
        ruling = replace(ruling, message=ruling_message(ruling, event.tool_call is not None, policy))
    facts = Facts(*event.key, input_id, event.kind, state.turn_index, state.next_index)
    _, action = project(
        Decision(facts, NOT_ASKED, state, standing(state, policy), policy.version, {}, ruling=ruling), None
    )
    data = orjson.dumps(replace(action, event_id=action.event_id.replace("-action", "-standing")))
    return Heard(orjson.loads(data), data)
