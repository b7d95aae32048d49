"""Writes an event as a record that reads back as the same event, with markers in place of media."""

from typing import Any

import orjson

from stream_app.model.events import Event, EventKind


def encode_event(event: Event) -> bytes:
    # The session comes first, so that it is still there in a record that gets cut off.
    fields = {
        **event.key._asdict(),
        "event_id": event.event_id,
        "actor_id": event.actor_id,
        "turn_index": event.turn_index,
        "type": None if event.kind is EventKind.TURN else event.kind,
        "request_id": event.request_id,
        "call_id": event.call_id,
        **_content(event),
    }
    return orjson.dumps({name: value for name, value in fields.items() if value is not None})


def _content(event: Event) -> dict[str, Any]:
    if event.tool_call:
        return vars(event.tool_call) | {"user_role": event.tool_call.user_roles, "user_roles": None}
    if parts := event.draft or event.outside:
        return vars(parts)
    messages = [{"role": role, "content": text} for role, text in event.messages]
    if event.kind is EventKind.HISTORY:
        return {"delta": event.delta or None, "messages": messages}
    return next(iter(messages), {})
