"""Portkey's webhook guardrail."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from stream_app.model import limits
from stream_app.model.inbound import OptionalId
from stream_app.web.bodies import read_json
from stream_app.web.errors import RequestError, problems
from stream_app.web.gateways.checkpoint import Checkpoint, StoppedError
from stream_app.web.gateways.speaker import no_session
from stream_app.web.gateways.wire import JSON_BODY, validated

router = APIRouter()

# Where a request lists its tools, and the fields that a provider refuses once one they name is gone.
_TOOL_FIELDS = {"tools": ("tool_choice", "parallel_tool_calls"), "functions": ("function_call",)}
_PROVIDERS_TOOLS = ("mcp_servers", "web_search_options")  # switched on outside those lists
_NO_CHATS = ("complete", "embed")


class _Side(BaseModel):
    body: dict[str, Any] | None = Field(None, alias="json")
    text: Any = None


class _Metadata(BaseModel):
    """The client writes it, so no role and no tenant is read from it."""

    session_id: OptionalId = None
    user: OptionalId = Field(None, alias="_user")


class _Hook(BaseModel):
    event_type: Literal["beforeRequestHook", "afterRequestHook"] = Field(alias="eventType")
    request_type: str | None = Field(None, alias="requestType")
    metadata: _Metadata | None = None
    request: _Side
    response: _Side | None = None


@router.post("/v1/portkey", responses=problems(), openapi_extra=JSON_BODY)
async def portkey_webhook(checkpoint: Checkpoint) -> dict[str, Any]:
    """Answers in Portkey's terms. What cannot be checked fails, unless the policy is in shadow."""
    outcome = await checkpoint.guarded(_check(checkpoint))
    if isinstance(outcome, StoppedError):
        return {"verdict": False, "data": vars(outcome)}
    return {"verdict": True} | ({"transformedData": {"request": {"json": outcome}}} if outcome else {})


async def _check(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """The request to send in place of the client's, if any."""
    hook = validated(_Hook, await read_json(checkpoint.request, limits.HTTP_BODY_BYTES))
    if not (hook.metadata and hook.metadata.session_id):
        raise no_session("session_id in the header x-portkey-metadata")
    body = hook.request.body or {}
    end_user = hook.metadata.user or (body["user"] if isinstance(body.get("user"), str) else None)
    speaker = checkpoint.relay.speaker(hook.metadata.session_id, end_user)
    checkpoint.key = speaker.key

    if hook.event_type == "afterRequestHook":
        await checkpoint.release(speaker, _reply(hook))
        return None
    if hook.request_type in _NO_CHATS:
        event = speaker.event(role="user", content=hook.request.text)
    else:
        event = speaker.event(request=body)
    sent = _restricted(body, checkpoint) if (await checkpoint.admit(event)).restricted else body
    if sent.get("stream") and any(map(sent.get, _TOOL_FIELDS)):
        detail = "Portkey cannot stop a tool call in a streamed reply. Send it without stream"
        raise RequestError(422, "streamed_tools", detail)
    return None if sent is body else sent


def _restricted(body: dict[str, Any], checkpoint: Checkpoint) -> dict[str, Any]:
    changed = {name: value for name, value in body.items() if name not in _PROVIDERS_TOOLS}
    for name, companions in _TOOL_FIELDS.items():
        tools = changed.pop(name, None)
        kept = list(filter(checkpoint.is_low_tier, tools)) if isinstance(tools, list) else []
        if kept:
            changed[name] = kept
        for companion in companions:
            if not kept or (kept != tools and _names_a_tool(changed.get(companion))):
                changed.pop(companion, None)
    return changed


def _names_a_tool(choice: Any) -> bool:
    return isinstance(choice, dict) and choice.get("type") not in ("none", "auto", "any")


def _reply(hook: _Hook) -> dict[str, Any]:
    if not (hook.response and hook.response.body):
        raise RequestError(422, "reply_not_shown", "Portkey does not show a streamed reply to a webhook")
    if hook.request_type in _NO_CHATS:
        return {"role": "assistant", "content": hook.response.text}
    return hook.response.body
