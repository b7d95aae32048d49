"""One record of the log, read into an event or a rejection."""

from json import JSONDecodeError
from typing import Any

from pydantic import ValidationError

from stream_app.intake.encoding import encode_event
from stream_app.intake.json_text import NestingError, load_json
from stream_app.intake.rendering import (
    exact_arguments,
    render_call,
    render_content,
    render_draft,
    render_message,
)
from stream_app.intake.salvage import salvage_fields, session_of
from stream_app.model import inbound, limits
from stream_app.model.errors import describe_invalid
from stream_app.model.events import (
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
        (EventKind.HISTORY, inbound.HistoryEvent),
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


def read_record(value: bytes | None, key: bytes | None = None) -> Event | Rejection:
    """Never raises. The log's `key` only names the session of a rejected record that names none itself."""
    document = parse_record(value or b"", limits.RECORD_BYTES, key)
    return document if isinstance(document, Rejection) else read_document(document, key)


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
    name = type_of(document)
    reason = RejectionReason.INVALID
    if name not in _WIRE_MODELS:
        detail = _UNKNOWN_TYPE
    elif name == "history" and _too_many(document.get("messages")):
        reason, detail = RejectionReason.TOO_LARGE, f"messages: more than {limits.SESSION_TURNS}"
    else:
        kind, model = _WIRE_MODELS[name]
        try:
            return _event(kind, model.__pydantic_validator__.validate_python(document))
        except ValidationError as error:
            detail = describe_invalid(error).replace(" or instance of ChatMessage", "")
    return Rejection(reason, detail, session_of(document, log_key))


def type_of(document: dict[str, Any]) -> str:
    name = document.get("type")
    if name is None or name == "turn":
        return "turn" if document.get("messages") is None else "history"
    return name if isinstance(name, str) else ""


def _too_many(messages: Any) -> bool:
    return isinstance(messages, list) and len(messages) > limits.SESSION_TURNS


def _event(kind: EventKind, wire: inbound.InboundEvent) -> Event:
    fields: dict[str, Any] = {}
    match wire:
        case inbound.TurnEvent():
            fields = {"messages": (Message(wire.role, render_message(wire)),)}
        case inbound.HistoryEvent():
            fields = {"messages": _history(wire)}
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


def _history(wire: inbound.HistoryEvent) -> tuple[Message, ...]:
    messages = [Message(message.role, render_message(message)) for message in wire.messages]
    if wire.role is not None and wire.has_content():
        newest = Message(wire.role, render_message(wire))
        if messages[-1:] != [newest]:  # some senders put the newest message in both places
            messages.append(newest)
    return tuple(messages)
