"""CloudEvents 1.0 around an inbound event. The attributes fill in only what the event leaves out."""

import base64
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from stream_app.intake.api_bodies import conversation_id
from stream_app.intake.json_text import load_json
from stream_app.intake.messages import ShapeError
from stream_app.intake.parts import Json
from stream_app.model import limits

HEADER_PREFIX = "ce_"

_STRUCTURED = "application/cloudevents"
_READ = frozenset({"specversion", "id", "source", "subject", "partitionkey", "tenant"})


def binary_attributes(headers: Iterable[tuple[str, bytes | None]]) -> Json | None:
    """The attributes of an event in binary mode, where the record's value is its data."""
    texts = {name: value.decode(errors="replace") for name, value in headers if value}
    # Structured mode may repeat the attributes as headers.
    if f"{HEADER_PREFIX}specversion" not in texts or texts.get("content-type", "").lower().startswith(
        _STRUCTURED
    ):
        return None
    return {name: texts[HEADER_PREFIX + name] for name in _READ if HEADER_PREFIX + name in texts}


def is_structured(document: Json) -> bool:
    return "specversion" in document and ("data" in document or "data_base64" in document)


def unwrap(cloud_event: Json) -> Json:
    """The event in its data, with a session and an id. Raises ShapeError."""
    if cloud_event["specversion"] != "1.0":
        raise ShapeError('specversion: must be "1.0"')
    for name in ("id", "source"):
        if cloud_event.get(name) == "" or type(cloud_event.get(name)) not in (str, int):
            raise ShapeError(f"{name}: a CloudEvent must have one")
    data = _data(cloud_event)
    if data.get("event_id") in (None, ""):
        data = data | {"event_id": _event_id(cloud_event["source"], cloud_event["id"])}
    return data | session_fields(cloud_event, data)


def session_fields(attributes: Json, data: Any) -> Json:
    data = data if isinstance(data, dict) else {}
    # `partitionkey` comes last, because it may well be a customer's id, which many sessions share.
    ids = (
        data.get("session_id"),
        attributes.get("subject"),
        conversation_id(data),
        attributes.get("partitionkey"),
    )
    return {"session_id": _first(*ids), "tenant": _first(data.get("tenant"), attributes.get("tenant"))}


def _first(*values: Any) -> Any:
    return next((value for value in values if value not in (None, "")), None)


def _data(cloud_event: Json) -> Json:
    data = cloud_event.get("data")
    try:
        if data is None and isinstance(encoded := cloud_event.get("data_base64"), str):
            data = load_json(base64.b64decode(encoded))
        elif isinstance(data, str):
            data = load_json(data.encode())
    except ValueError:
        data = None
    if not isinstance(data, dict):
        raise ShapeError("data: must be a JSON object")
    return data


def _event_id(source: str, event_id: str) -> str:
    """Ids are unique only within a source, which is a URI and so has no space."""
    name = f"{source} {event_id}"
    return name if len(name) <= limits.ID_CHARS else blake2b(name.encode(), digest_size=16).hexdigest()
