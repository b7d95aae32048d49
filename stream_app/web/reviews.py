"""The review API: one review, and a reviewer's decision."""

import asyncio
import uuid
from contextlib import suppress
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from stream_app.core.recall import read_review, review_note
from stream_app.intake.rendering import exact_arguments
from stream_app.model import limits
from stream_app.model.clock import now_ms
from stream_app.model.events import EventKind, Label, SessionKey, Verb
from stream_app.model.reviews import VERBS, Refusal, Review, read_review_id
from stream_app.pipeline.inputs import control_record
from stream_app.store.formats import read_pages
from stream_app.web.auth import Caller
from stream_app.web.bodies import body_schema, read_model
from stream_app.web.errors import RequestError, problems
from stream_app.web.events import Undecided, undecided
from stream_app.web.review_views import ReviewView, full_view, outcome_view
from stream_app.web.service import (
    DEFAULT_WAIT_S,
    Anyone,
    Reviewer,
    Service,
    Wait,
    reads_text,
    service_of,
)
from stream_app.web.stretches import MOST_TURNS

router = APIRouter()

Turns = Annotated[int, Query(ge=0, le=MOST_TURNS, description="How many of the newest turns to send.")]

_LOOK_AGAIN_S = 5  # in case this server misses the action
_REFUSALS = {
    Refusal.CLOSED: "The review is already closed.",
    Refusal.WRONG_DECISION: "That decision is for another kind of review.",
    Refusal.CLAIMED: "Another reviewer has claimed it.",
    Refusal.MOVED: "It has moved to another queue. Read it again.",
    Refusal.CHANGED: "Its risk, text or outcome changed after you looked. Read it again, and send seen_seq.",
    Refusal.SAME_REVIEWER: "You have approved it already. It needs someone else.",
    Refusal.EVERY_STAGE: "You approved every other stage of this sequence. This one needs someone else.",
    Refusal.OWN_SESSION: "You are this session's actor. It needs someone else.",
    Refusal.DUPLICATE: "Another review already covers those arguments.",
    Refusal.DENIED_BEFORE: "Those arguments were rejected or blocked earlier in this session.",
    Refusal.NOT_SCORED: "The judge could not score the new arguments. Try again.",
    Refusal.TEXT_LOST: "Its text is no longer stored, so it can only be rejected.",
}


class ReviewDecision(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", json_schema_extra={"examples": [{"decision": "claim"}]}
    )

    decision: Verb = Field(strict=False)
    seen_seq: int | None = Field(None, ge=0, lt=2**53, description="From the review as you read it.")
    label: Label | None = None
    comment: str | None = Field(None, max_length=limits.COMMENT_CHARS)
    arguments: Any = Field(None, description="With `modify`: all of the new arguments.")
    answer: str | None = Field(None, min_length=1, description="With `correct`: the answer to show instead.")

    @model_validator(mode="after")
    def _has_its_text(self) -> Self:
        # An approval that quietly ignored new arguments would run the old ones.
        for name, verb in (("arguments", Verb.MODIFY), ("answer", Verb.CORRECT)):
            if (getattr(self, name) is None) == (self.decision is verb):
                raise ValueError(f"{name}: needed with the decision {verb}, and with no other")
        if self.decision is Verb.LABEL and self.label is None:
            raise ValueError("label: needed with the decision label")
        return self


@router.get("/v1/reviews/{review_id}", responses=problems(404))
async def get_review(
    request: Request, caller: Anyone, review_id: str, wait: Wait = 0, turns: Turns = 100
) -> ReviewView:
    """With `wait`, answers as soon as the review is no longer open, or else after that many seconds."""
    service = service_of(request)
    key, review = await _find(service, caller, review_id)
    if wait and review.is_open:
        with service.hub.listeners.to(key) as inbox, suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while (review := (await _find(service, caller, review_id))[1]).is_open:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_AGAIN_S):
                            if await inbox.get() is None:
                                break
    return await _view(service, caller, key, review, turns)


@router.post(
    "/v1/reviews/{review_id}",
    response_model=ReviewView,
    responses={202: {"model": Undecided}} | problems(400, 404, 408, 409, 413),
    openapi_extra=body_schema("ReviewDecision"),
)
async def decide_review(
    request: Request, caller: Reviewer, review_id: str, wait: Wait = DEFAULT_WAIT_S, turns: Turns = 100
) -> ReviewView | Response:
    """Claims or decides a review. A 409 says why nothing changed."""
    service, body = service_of(request), await read_model(request, ReviewDecision)
    key, review = await _find(service, caller, review_id)
    if body.decision not in VERBS[review.kind]:
        raise RequestError(422, "invalid", f"decision: must be one of {', '.join(VERBS[review.kind])}")
    event_id = f"review-{uuid.uuid4().hex}"
    command = control_record(
        EventKind.REVIEW,
        key,
        event_id,
        service.keyring,
        review_seq=review.seq,
        verb=body.decision,
        reviewer=caller.name,
        at_ms=now_ms(),
        queue=review.queue,
        seen_seq=body.seen_seq,
        label=body.label,
        comment=body.comment or "",
        replacement=exact_arguments(body.arguments) if body.decision is Verb.MODIFY else body.answer or "",
    )
    if len(command.value) > limits.REVIEW_COMMAND_BYTES:
        raise RequestError(413, "too_large", "arguments or answer: larger than 1 MiB")
    heard = await service.hub.decide(key, event_id, command.value, wait)
    if heard is None:
        return undecided(event_id)
    if refusal := heard.action["refusal"]:
        raise RequestError(409, refusal, _REFUSALS[refusal])
    return await _view(service, caller, *await _find(service, caller, review_id), turns)


async def _find(service: Service, caller: Caller, review_id: str) -> tuple[SessionKey, Review]:
    """Another tenant's review looks like none at all."""
    if (named := read_review_id(review_id)) and caller.tenant in (None, named[0].tenant):
        key, seq = named
        if note := await (await service.hub.store_of(key)).note(key, review_note(seq)):
            if not caller.reaches((review := read_review(note)).queue):
                raise RequestError(403, "forbidden", f"This token is not for the queue {review.queue}.")
            return key, review
    raise RequestError(404, "not_found", "There is no such review.")


async def _view(service: Service, caller: Caller, key: SessionKey, review: Review, turns: int) -> ReviewView:
    store = service.hub.backend.store_of(key)
    if not reads_text(caller):
        page = read_pages(await store.texts(key, review.changed_seq)).get(review.changed_seq)
        return outcome_view(key, review, page)
    # The state first, so that `seen_seq` never vouches for more than is shown.
    state = await service.hub.state(key)
    if state is None:
        raise RequestError(404, "not_found", "There is no such review.")
    live = next((each for each in state.reviews if each.seq == review.seq), None)
    if live is None and review.is_live and (note := await store.note(key, review_note(review.seq))):
        live = read_review(note)  # it closed between the two reads
    review = live or review
    return full_view(key, review, state, read_pages(await store.texts(key)), service.policy_for(key), turns)
