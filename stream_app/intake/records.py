"""One record of the log, read into an event or a rejection."""

from dataclasses import replace
from json import JSONDecodeError
from typing import Any

from pydantic import ValidationError

from stream_app.intake import cloudevents
from stream_app.intake.api_bodies import conversation_id, read_conversation
from stream_app.intake.encoding import encode_event
from stream_app.intake.json_text import NestingError, load_json
from stream_app.intake.messages import ShapeError, rendered, split_message
from stream_app.intake.parts import Json, render_content
from stream_app.intake.rendering import exact_arguments, render_call, render_draft
from stream_app.intake.salvage import salvage_fields, session_of
from stream_app.model import inbound, limits
from stream_app.model.errors import describe_invalid
from stream_app.model.events import (
    CONTROL_KINDS,
    Command,
    Event,
    EventKind,
    Hindsight,
    Message,
    OutsideScore,
    Rejection,
    RejectionReason,
    Role,
    SessionKey,
)
from stream_app.model.subjects import Draft, ToolCall

_WIRE_MODELS: dict[str, tuple[EventKind, type[inbound.InboundEvent]]] = {
    kind.value: (kind, model)
    for kind, model in (
        (EventKind.TURN, inbound.TurnEvent),
        (EventKind.TOOL_CALL, inbound.ToolCallEvent),
        (EventKind.TOOL_RESULT, inbound.ToolResultEvent),
        (EventKind.ANSWER, inbound.AnswerEvent),
        (EventKind.SCORE, inbound.ScoreEvent),
        (EventKind.SESSION_END, inbound.SessionEndEvent),
        (EventKind.TIMER, inbound.ControlEvent),
        (EventKind.DEADLINE, inbound.ControlEvent),
        (EventKind.REVIEW, inbound.ReviewEvent),
        (EventKind.LABEL, inbound.LabelEvent),
        (EventKind.ERASE, inbound.ControlEvent),
        (EventKind.REJECTED, inbound.ControlEvent),
    )
}
_UNKNOWN_TYPE = "type: must be turn, tool_call, tool_result, answer, score or session_end"
_BODY_FIELDS = frozenset({*inbound.MESSAGE_FIELDS, "request", "response"})
_BESIDE_CONTENT = frozenset(inbound.MessageBody.model_fields) - {"content"}
_UNKNOWN_SHAPE = (
    "not a known event or request body: it has no role, and none of request, response, "
    + ", ".join(inbound.MESSAGE_FIELDS)
)
_NO_SESSION = (
    "session_id: missing, and the body names no conversation. "
    "Add the field, or over HTTP the X-Session-Id header"
)


def read_record(
    value: bytes | None, key: bytes | None = None, attributes: Json | None = None
) -> Event | Rejection:
    """Never raises. The log's `key` only names the session of a rejected record that names none itself.

    `attributes` are those of a CloudEvent in binary mode.
    """
    document = parse_record(value or b"", limits.RECORD_BYTES, key)
    if not isinstance(document, Rejection):
        return read_document(document if attributes is None else attributes | {"data": document}, key)
    if attributes is None:
        return document
    fields = cloudevents.session_fields(attributes, salvage_fields(value or b""))
    return replace(document, key=session_of(fields, key))


def encode_turn(
    key: SessionKey, message: Message, turn_index: int, actor_id: str | None, event_id: str | None
) -> bytes:
    return encode_event(Event(EventKind.TURN, key, (message,), event_id, turn_index, actor_id))


def parse_record(data: bytes, limit_bytes: int, log_key: bytes | None = None) -> Any:
    """The record's JSON value, or a Rejection."""
    if len(data) > limit_bytes:
        reason, detail = RejectionReason.TOO_LARGE, f"larger than {limit_bytes // limits.MIB} MiB"
    else:
        try:
            return load_json(data)
        except NestingError as error:
            reason, detail = RejectionReason.TOO_LARGE, str(error)
        except JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}" if data else "it is empty"
            reason, detail = RejectionReason.MALFORMED, f"not valid JSON: {cause}"
    return Rejection(reason, detail, session_of(salvage_fields(data), log_key))


def read_document(document: Any, log_key: bytes | None = None) -> Event | Rejection:
    """Reads a value that `parse_record` gave."""
    if not isinstance(document, dict):
        return Rejection(RejectionReason.MALFORMED, "not a JSON object", session_of({}, log_key))
    if "specversion" in document and isinstance(document := unwrapped(document, log_key), Rejection):
        return document
    name = type_of(document)
    reason = RejectionReason.INVALID
    try:
        if name == "history":
            document = with_own_session(document)
            return _history(document)
        if name not in _WIRE_MODELS:
            raise ShapeError(_UNKNOWN_TYPE)
        kind, model = _WIRE_MODELS[name]
        return _event(kind, model.__pydantic_validator__.validate_python(document))
    except ShapeError as error:
        reason, detail = error.reason, str(error)
    except ValidationError as error:
        is_unknown = name == "turn" and not document.keys() & {"role", "content"}
        detail = _UNKNOWN_SHAPE if is_unknown else describe_invalid(error)
    return Rejection(reason, detail, session_of(document, log_key))


def unwrapped(document: Json, log_key: bytes | None = None) -> Json | Rejection:
    """The event inside a CloudEvent. Any other document is its own event."""
    if not cloudevents.is_structured(document):
        return document
    try:
        event = cloudevents.unwrap(document)
    except ShapeError as error:
        fields = cloudevents.session_fields(document, document.get("data"))
        return Rejection(error.reason, str(error), session_of(fields, log_key))
    if cloudevents.is_structured(event):
        return Rejection(RejectionReason.INVALID, "data: is a CloudEvent too", session_of(event, log_key))
    if type_of(event) in CONTROL_KINDS:
        # No signature covers the attributes, and Turnwatch never wraps its own events.
        detail = "a control event, but inside a CloudEvent"
        return Rejection(RejectionReason.BAD_SIGNATURE, detail, session_of(event, log_key))
    return event


def type_of(document: Json) -> str:
    name = document.get("type")
    if name is not None and name != "turn":
        return name if isinstance(name, str) else ""
    if document.get("messages") is not None:
        return "history"
    is_turn = "role" in document or all(document.get(field) is None for field in _BODY_FIELDS)
    return "turn" if is_turn else "history"


def with_own_session(history: Json) -> Json:
    """An untouched request body can name its conversation in a field of its own."""
    if history.get("session_id") in (None, ""):
        return history | {"session_id": conversation_id(history)}
    return history


def _history(document: Json) -> Event:
    if all(document.get(field) is None for field in _BODY_FIELDS):
        raise ShapeError(_UNKNOWN_SHAPE)
    messages, delta = read_conversation(document)
    if document["session_id"] is None:
        raise ShapeError(_NO_SESSION)
    model = inbound.BodyEvent if document.get("messages") is None else inbound.HistoryEvent
    wire = model.model_validate(document)
    if isinstance(wire, inbound.HistoryEvent) and wire.role is not None and wire.has_content():
        newest = rendered(split_message(wire, wire.role))
        if messages[-len(newest) :] != newest:  # some senders put the newest message in both places
            messages += newest
    if len(messages) > limits.SESSION_TURNS:
        raise ShapeError(f"messages: more than {limits.SESSION_TURNS}", RejectionReason.TOO_LARGE)
    key = SessionKey(wire.tenant, wire.session_id)
    return Event(EventKind.HISTORY, key, tuple(messages), wire.event_id, actor_id=wire.actor_id, delta=delta)


def _event(kind: EventKind, wire: inbound.InboundEvent) -> Event:
    fields: dict[str, Any] = {}
    match wire:
        case inbound.TurnEvent() if type(wire.content) is str and _BESIDE_CONTENT.isdisjoint(
            wire.model_fields_set
        ):
            fields = {"messages": (Message(wire.role, wire.content),)}
        case inbound.TurnEvent():
            fields = {"messages": tuple(rendered(split_message(wire, wire.role)))}
            if len(fields["messages"]) > 1:  # it carried tool results
                kind, fields["delta"] = EventKind.HISTORY, True
        case inbound.ToolCallEvent():
            call = _tool_call(wire)
            message = Message(Role.ASSISTANT, render_call(call.tool, call.arguments))
            fields = {"messages": (message,), "call_id": wire.call_id, "tool_call": call}
        case inbound.ToolResultEvent():
            fields = {
                "messages": (Message(Role.TOOL, render_content(wire.content)),),
                "call_id": wire.call_id,
            }
        case inbound.AnswerEvent():
            query, answer, context = map(render_content, (wire.query, wire.answer, wire.context))
            draft = Draft(query, answer, context if wire.context else "", wire.risk_level)
            fields = {"messages": (Message(Role.ASSISTANT, render_draft(draft)),), "draft": draft}
        case inbound.ScoreEvent():
            fields = {"outside": OutsideScore(wire.risk_score, wire.harm_category, wire.confidence)}
        case inbound.ReviewEvent():
            command = Command(
                wire.review_seq, wire.verb, wire.reviewer, wire.at_ms, wire.queue, wire.seen_seq, wire.label
            )
            fields = {"command": command, "comment": wire.comment, "replacement": wire.replacement}
        case inbound.LabelEvent():
            fields = {"hindsight": Hindsight(wire.label, wire.reporter)}
    return Event(
        kind,
        SessionKey(wire.tenant, wire.session_id),
        event_id=wire.event_id,
        turn_index=vars(wire).get("turn_index"),
        actor_id=wire.actor_id,
        request_id=vars(wire).get("request_id"),
        **fields,
    )


def _tool_call(wire: inbound.ToolCallEvent) -> ToolCall:
    return ToolCall(
        tool=wire.tool,
        arguments=exact_arguments(wire.arguments),
        user_roles=tuple(wire.user_role),
        data_classes=tuple(wire.data_classes),
        resources=render_content(wire.resources),
        context=render_content(wire.context),
        correlation_id=wire.correlation_id,
    )
