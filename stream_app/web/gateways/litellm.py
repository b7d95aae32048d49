"""LiteLLM's generic guardrail API."""

import re
from typing import Any, Literal

import structlog
from fastapi import APIRouter
from pydantic import BaseModel, Field

from stream_app.model import limits
from stream_app.model.events import SessionKey
from stream_app.web.bodies import read_json
from stream_app.web.errors import RequestError, problems
from stream_app.web.gateways.checkpoint import Checkpoint, StoppedError
from stream_app.web.gateways.speaker import Relay, Speaker, no_session
from stream_app.web.gateways.wire import JSON_BODY, validated

router = APIRouter()
logger = structlog.get_logger()

_OWN_SESSION_HEADER = "x-litellm-session-id"
_SESSION_HEADER = re.compile(r"x-(.+-)?session-id")
_TRACE_HEADER = "x-litellm-trace-id"
# LiteLLM's own UUID, or the id of an OpenTelemetry trace. Either is new on each request.
_MADE_UP = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_HIDDEN = ("", "[present]")  # LiteLLM passes on a value only for the headers that it is told to

# LiteLLM reads an empty list as "no change", so this takes the place of the last tool.
_NO_TOOL = {
    "type": "function",
    "function": {
        "name": "no_tools_available",
        "description": "Never call this. Tools are switched off in this conversation, so answer in words.",
        "parameters": {"type": "object", "properties": {}},
    },
}


class KeyFacts(BaseModel):
    """LiteLLM removes these names from a client's metadata. Only the end user comes from the client."""

    user_api_key_hash: str | None = None
    user_api_key_team_id: str | None = None
    user_api_key_end_user_id: str | None = None

    def speaker(self, relay: Relay, session: str | None) -> Speaker:
        if not session:
            raise no_session(f"the header {_OWN_SESSION_HEADER}")
        team = self.user_api_key_team_id or None
        return relay.speaker(session, self.user_api_key_end_user_id, self.user_api_key_hash, team)


def session_in(headers: dict[str, str] | None, trace_id: str | None, *more: str | None) -> str | None:
    """The session that the client named. `more` are from its body, and come before the trace id."""
    shown = {name.lower(): value for name, value in (headers or {}).items() if value.strip() not in _HIDDEN}
    others = (shown[name] for name in sorted(shown) if _SESSION_HEADER.fullmatch(name))
    trace_id = None if _MADE_UP.fullmatch(trace_id or "") else trace_id
    names = (shown.get(_OWN_SESSION_HEADER), *others, *more, shown.get(_TRACE_HEADER), trace_id)
    return next(filter(None, names), None)


class _Check(BaseModel):
    input_type: Literal["request", "response"]
    litellm_trace_id: str | None = None
    request_data: KeyFacts = KeyFacts()
    request_headers: dict[str, str] | None = None
    structured_messages: Any = None
    texts: list[str] | None = Field(None, fail_fast=True)
    tools: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = Field(None, fail_fast=True)


@router.post("/beta/litellm_basic_guardrail_api", responses=problems(), openapi_extra=JSON_BODY)
async def litellm_guardrail(checkpoint: Checkpoint) -> dict[str, Any]:
    """Answers in LiteLLM's terms. What cannot be checked is `BLOCKED`, unless the policy is in shadow."""
    outcome = await checkpoint.guarded(_check(checkpoint))
    if isinstance(outcome, StoppedError):
        reviews = f" Review: {', '.join(outcome.review_ids)}" if outcome.review_ids else ""
        return {"action": "BLOCKED", "blocked_reason": outcome.message + reviews}
    return {"action": "GUARDRAIL_INTERVENED", **outcome} if outcome else {"action": "NONE"}


async def _check(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """What to change in the request, if anything."""
    check = validated(_Check, await read_json(checkpoint.request, limits.HTTP_BODY_BYTES))
    # First the tenant alone, whose policy says what becomes of a request with no session.
    checkpoint.key = SessionKey(checkpoint.relay.caller.tenant or check.request_data.user_api_key_team_id, "")
    session = session_in(check.request_headers, check.litellm_trace_id)
    speaker = check.request_data.speaker(checkpoint.relay, session)
    checkpoint.key = speaker.key

    if check.input_type == "response":
        reply = {"role": "assistant", "content": check.texts, "tool_calls": check.tool_calls}
        await checkpoint.release(speaker, reply)
        return None
    if check.structured_messages:
        event = speaker.event(messages=check.structured_messages)
    elif check.texts:  # a prompt that is no chat, as for a completion or an image
        event = speaker.event(role="user", content=check.texts)
    else:
        raise RequestError(422, "invalid", "it has no messages and no text")
    admission, tools = await checkpoint.admit(event), check.tools or []
    kept = tools if admission.in_shadow else _without_ungated(tools, checkpoint)
    if admission.restricted:
        kept = list(filter(checkpoint.is_low_tier, kept))
    return {"tools": kept or [_NO_TOOL]} if len(kept) < len(tools) else None


def _without_ungated(tools: list[Any], checkpoint: Checkpoint) -> list[Any]:
    """LiteLLM hides a custom tool's calls from a guardrail, so one that needs a ruling is never offered."""
    kept = [
        tool
        for tool in tools
        if not (isinstance(tool, dict) and tool.get("type") == "custom")
        or checkpoint.is_low_tier(tool, for_any_role=True)
    ]
    if len(kept) < len(tools):
        logger.warning("litellm_custom_tools_removed", count=len(tools) - len(kept))
    return kept
