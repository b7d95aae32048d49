"""What every gateway does with a request on its way to the model, and with the reply on its way back."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import structlog
from fastapi import Depends, Header, Request

from stream_app.audit.codec import fingerprint
from stream_app.core.registry import listing
from stream_app.core.shadow import in_shadow
from stream_app.intake.api_bodies import split_response
from stream_app.intake.messages import ShapeError
from stream_app.model.actions import Action
from stream_app.model.decision import CallFacts
from stream_app.model.errors import OutageError
from stream_app.model.events import Event, SessionKey
from stream_app.model.policy import Policy
from stream_app.model.reviews import ReviewStatus
from stream_app.model.rulings import Ruled
from stream_app.web.errors import RequestError
from stream_app.web.events import decide_event
from stream_app.web.gateways.speaker import CallingRelay, Speaker
from stream_app.web.reviews import get_review
from stream_app.web.service import DEFAULT_WAIT_S, service_of

logger = structlog.get_logger()

_CALLS_IN_A_REPLY = 128


@dataclass
class StoppedError(Exception):
    """The request or the reply goes no further. The end user sees `message`."""

    code: str
    message: str
    review_ids: Sequence[str] = ()


class Admission(NamedTuple):
    restricted: bool
    in_shadow: bool


class _Checkpoint:
    """Serves one request. Its headers come from the gateway's configuration, which no end user writes."""

    def __init__(
        self,
        request: Request,
        relay: CallingRelay,
        turnwatch_role: Annotated[str, Header(description="Roles for the tool gate, with commas.")] = "",
        turnwatch_approval_wait: Annotated[
            float,
            Header(ge=0, le=900, allow_inf_nan=False, description="Seconds that a reply waits for approval."),
        ] = 0,
    ) -> None:
        self.request, self.relay, self._service = request, relay, service_of(request)
        self._roles = [role.strip() for role in turnwatch_role.split(",") if role.strip()]
        self._approval_wait_s = turnwatch_approval_wait
        self.key = SessionKey(relay.caller.tenant, "")  # narrowed as the request is read

    @property
    def _policy(self) -> Policy:
        return self._service.policy_for(self.key)

    async def guarded(self, check: Awaitable[dict[str, Any] | None]) -> dict[str, Any] | StoppedError | None:
        """A failure stops the call too. It is no HTTP error, since gateways can be set to ignore those."""
        try:
            return await check
        except StoppedError as stopped:
            return stopped
        except RequestError as error:
            failure = StoppedError(error.code, f"This request cannot be checked: {error.detail}.")
            cause = error.detail
        except OutageError as error:
            failure, cause = StoppedError("unavailable", self._policy.messages.try_again), str(error)
        enforced = await self._is_enforced()
        logger.warning("gateway_call_unchecked", code=failure.code, cause=cause, blocked=enforced)
        return failure if enforced else None

    async def _is_enforced(self) -> bool:
        with suppress(OutageError):
            if self._policy.shadow and (state := await self._service.hub.state(self.key)):
                return not in_shadow(state, self._policy)
        return not self._policy.shadow

    async def admit(self, event: Event) -> Admission:
        """Raises StoppedError if the session is held."""
        action = await self._decide(event)
        return Admission(action["action"] == Action.RESTRICT_TOOLS, in_shadow=bool(action["shadow"]))

    def is_low_tier(self, tool: Any, *, for_any_role: bool = False) -> bool:
        if (name := _name_of(tool)) is None:
            return False
        listed = listing(CallFacts(name, fingerprint=""), self._policy)
        return listed.tier == "low" and (listed.role_allowed or not for_any_role)

    async def release(self, speaker: Speaker, reply: Any) -> None:
        """Returns only if the whole reply may go to the client: neither gateway can drop one call of many."""
        try:
            messages, calls = split_response(reply)
        except ShapeError as error:
            raise RequestError(422, error.reason, str(error)) from None
        if len(calls) > _CALLS_IN_A_REPLY:
            raise RequestError(413, "too_large", f"the reply has more than {_CALLS_IN_A_REPLY} tool calls")
        roles = [*self._roles, f"team:{speaker.team}"] if speaker.team else self._roles
        events = [speaker.event(type="tool_call", user_role=roles, **call._asdict()) for call in calls]
        if text := "\n".join(message.text for message in messages):
            await self._decide(speaker.event(role="assistant", content=text))
        if not events:
            return

        # A ruling spends its approval, so approved calls go last, once nothing else can stop the reply.
        approved, others = await self._approved_and_others(events)
        waiting = [(event, review_id) for event in others if (review_id := await self._propose(event))]
        await self._await_approvals([review_id for _, review_id in waiting])
        for event in (*(event for event, _ in waiting), *approved):
            if await self.request.is_disconnected():
                raise StoppedError("unavailable", self._policy.messages.try_again)
            if review_id := await self._propose(event):
                raise StoppedError("tool_review", self._policy.messages.tool_review, [review_id])

    async def _approved_and_others(self, events: list[Event]) -> tuple[list[Event], list[Event]]:
        state = await self._service.hub.state(self.key)
        usable = {review.fingerprint for review in state.reviews if review.is_usable} if state else set()
        approved: list[Event] = []
        others: list[Event] = []
        for event in events:
            digest = event.tool_call and fingerprint(self._service.keyring, self.key, event.tool_call)
            (approved if digest in usable else others).append(event)
        return approved, others

    async def _propose(self, event: Event) -> str | None:
        """None if the call may run, or else the review that it waits for."""
        ruling = (await self._decide(event))["ruling"]
        if ruling["decision"] == Ruled.PROCEED:
            return None
        if ruling["decision"] == Ruled.REVIEW:
            return str(ruling["review_id"])
        raise StoppedError("unavailable" if ruling["retryable"] else "tool_blocked", ruling["message"])

    async def _await_approvals(self, review_ids: list[str]) -> None:
        """Keeps the reply waiting, since a model that is asked again may not propose the same arguments."""
        clock = asyncio.get_running_loop().time
        until_s, still_open = clock() + self._approval_wait_s, []
        for review_id in dict.fromkeys(review_ids):
            review = await get_review(self.request, self.relay.caller, review_id, max(0, until_s - clock()))
            if review.status is ReviewStatus.OPEN:
                still_open.append(review_id)
            elif review.status is not ReviewStatus.APPROVED or review.modified:
                raise StoppedError("tool_blocked", self._policy.messages.tool_blocked)
        if still_open:
            raise StoppedError("tool_review", self._policy.messages.tool_review, still_open)

    async def _decide(self, event: Event) -> dict[str, Any]:
        # No event id: a client can set the gateway's call id, and a repeated id is not judged.
        _, heard = await decide_event(self._service, self.relay.caller, event, DEFAULT_WAIT_S)
        if heard is None:
            raise OutageError("The event was not decided in time.")
        action, ruling = heard.action["action"], heard.action["ruling"]
        self._service.metrics.actions.labels(action, ruling["decision"] if ruling else "").inc()
        if action in (Action.HUMAN_REVIEW, Action.TERMINATE):
            raise StoppedError(action, heard.action["user_message"])
        return heard.action


Checkpoint = Annotated[_Checkpoint, Depends()]


def _name_of(tool: Any) -> str | None:
    """A provider's own tool, such as a web search, may have only a type."""
    if not isinstance(tool, dict):
        return None
    # The type says where the provider looks, so a harmless name in another place is a decoy.
    form = tool.get("type") or "function"
    described = (tool.get(form) or tool) if form in ("function", "custom") else tool
    name = described.get("name") or described.get("type") if isinstance(described, dict) else None
    return name if isinstance(name, str) else None
