"""Intake for LiteLLM's logging callback. It watches calls that are already over, and stops none."""

import asyncio
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from tempfile import TemporaryFile
from typing import IO, Any

import orjson
import structlog
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from stream_app.intake.records import parse_record
from stream_app.intake.splitting import CHUNK_CHARS, Mark, split
from stream_app.model import limits
from stream_app.model.events import Event, Rejection, SessionKey
from stream_app.web.bodies import refused
from stream_app.web.errors import RequestError, problems
from stream_app.web.events import decide_event
from stream_app.web.gateways.litellm import KeyFacts, session_in
from stream_app.web.gateways.speaker import CallingRelay, Relay
from stream_app.web.gateways.wire import JSON_BODY, validated
from stream_app.web.service import Service, service_of

router = APIRouter()
logger = structlog.get_logger()

# A batch is up to 512 whole histories with their images, so it waits on disk and is read item by item.
_BATCH_BYTES = 1024 * limits.MIB
_BATCH_ITEMS = 10_000
_WINDOW_BYTES = limits.MIB
_WINDOW_SESSIONS = 32  # each may take a connection to the store
_READ_TIMEOUT_S = 120
_REDACTED = "redacted-by-litellm"
_CHATS = {"completion", "acompletion", "responses", "aresponses", "anthropic_messages"}


class _Metadata(KeyFacts):
    requester_custom_headers: dict[str, str] | None = None
    requester_metadata: dict[str, Any] | None = None


class _Logged(BaseModel):
    id: str
    litellm_call_id: str | None = None
    trace_id: str | None = None
    session_id: str | None = None
    started_at: float = Field(alias="startTime")
    call_type: str
    metadata: _Metadata = _Metadata()
    messages: Any = None
    response: Any = None

    def session(self) -> str | None:
        sent = self.metadata.requester_metadata or {}
        # With `missing_session_id: generate`, LiteLLM copies its made-up trace id to both places.
        names = (
            None if sent.get("litellm_session_id_generated") else sent.get("session_id"),
            None if self.session_id == self.trace_id else self.session_id,
        )
        in_body = (str(name) for name in names if type(name) in (str, int))
        return session_in(self.metadata.requester_custom_headers, self.trace_id, *in_body)


@dataclass(frozen=True)
class RefusedItem:
    item: int  # its place in the batch, from 0
    code: str
    detail: str


@dataclass
class Receipt:
    """Accepted items are in the log, and are judged later. Skipped ones were no chats."""

    accepted: int = 0
    skipped: int = 0
    refused: list[RefusedItem] = field(default_factory=list)


@router.post("/v1/litellm/logs", responses=problems(408, 413), openapi_extra=JSON_BODY)
async def litellm_logs(request: Request, relay: CallingRelay) -> Receipt:
    """Takes an array, lines of JSON or one object. It is safe to send a batch again."""
    service, receipt = service_of(request), Receipt()
    with TemporaryFile() as body:
        await _spool(request, body)
        items = enumerate(_items(body))
        while window := await _read_window(items, relay, receipt):
            # Sessions share their waits for the disk or the broker, and each keeps its order.
            await asyncio.gather(*(_publish(service, relay, events, receipt) for events in window.values()))
    if receipt.refused:  # LiteLLM never reads the receipt
        codes = Counter(each.code for each in receipt.refused)
        logger.warning("litellm_logs_refused", codes=dict(codes), first_cause=receipt.refused[0].detail)
    return receipt


async def _read_window(
    items: Iterator[tuple[int, bytes]], relay: Relay, receipt: Receipt
) -> dict[SessionKey, list[tuple[int, Event]]]:
    """The next few events by session, with their places in the batch."""
    window: dict[SessionKey, list[tuple[int, Event]]] = {}
    size_bytes = 0
    for place, item in items:
        if place >= _BATCH_ITEMS:
            raise RequestError(413, "too_large", f"body: more than {_BATCH_ITEMS} items")
        try:
            if event := _event(relay, item):
                window.setdefault(event.key, []).append((place, event))
                size_bytes += len(item)
            else:
                receipt.skipped += 1
        except RequestError as error:
            receipt.refused.append(RefusedItem(place, error.code, error.detail))
        is_full = size_bytes > _WINDOW_BYTES or len(window) == _WINDOW_SESSIONS
        if is_full or (window and place == _BATCH_ITEMS - 1):
            break
        await asyncio.sleep(0)  # reading must not hold up the gate
    return window


async def _publish(service: Service, relay: Relay, events: list[tuple[int, Event]], receipt: Receipt) -> None:
    for place, event in events:
        try:
            await decide_event(service, relay.caller, event, wait_s=0)
            receipt.accepted += 1
        except RequestError as error:
            receipt.refused.append(RefusedItem(place, error.code, error.detail))


async def _spool(request: Request, body: IO[bytes]) -> None:
    too_large = RequestError(413, "too_large", f"body: larger than {_BATCH_BYTES // limits.MIB} MiB")
    if int(request.headers.get("content-length", 0)) > _BATCH_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(_READ_TIMEOUT_S):
            async for chunk in request.stream():
                body.write(chunk)
                if body.tell() > _BATCH_BYTES:
                    raise too_large
    except TimeoutError:
        raise RequestError(408, "timeout", f"body: not sent within {_READ_TIMEOUT_S} s") from None
    body.seek(0)


def _items(body: IO[bytes]) -> Iterator[bytes]:
    text = io.TextIOWrapper(body, "utf-8", "replace")
    pieces = split(iter(partial(text.read, CHUNK_CHARS), ""))
    return (piece.data for piece in pieces if piece.mark is Mark.ITEM and piece.data != b"[]")


def _event(relay: Relay, item: bytes) -> Event | None:
    document = parse_record(item, limits.HTTP_BODY_BYTES)
    if isinstance(document, Rejection):
        raise refused(document)
    logged = validated(_Logged, document)
    if logged.call_type not in _CHATS:
        return None
    speaker = logged.metadata.speaker(relay, logged.session())
    # With the time, since a client can give two calls the same id.
    identity = orjson.dumps((logged.id, logged.litellm_call_id, logged.started_at))
    messages, reply = logged.messages, logged.response or None  # a failed call has no reply
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    event = speaker.event(
        event_id=f"litellm-{blake2b(identity, digest_size=16).hexdigest()}",
        request={"input" if logged.call_type.endswith("responses") else "messages": messages},
        response={"role": "assistant", "content": reply} if isinstance(reply, str) else reply,
    )
    if event.messages and event.messages[0].text == _REDACTED:
        raise RequestError(422, "redacted", "LiteLLM removed its text: see turn_off_message_logging")
    return event
