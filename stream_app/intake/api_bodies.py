"""The request and response bodies of model APIs, and OpenTelemetry's attributes for them."""

import re
from typing import Any, NamedTuple

from stream_app.intake.json_text import load_json
from stream_app.intake.messages import Said, ShapeError, read_messages, rendered
from stream_app.intake.parts import Call, Json, Kind, Part, listed, read_keyed_part
from stream_app.intake.rendering import render_unknown
from stream_app.model.events import Message, Role
from stream_app.model.inbound import MESSAGE_FIELDS, OTEL_INPUT, OTEL_OUTPUT

_OTEL_SYSTEM = "gen_ai.system_instructions"
_SYSTEM_FIELDS = ("system", "instructions", "systemInstruction", "system_instruction", _OTEL_SYSTEM)
_REPLY_FIELDS = frozenset({"choices", "candidates", "output", "role", OTEL_OUTPUT})
_DATA_SET_FIELDS = frozenset({"instruction", "output"})  # rows of these have an `input` too
_JSON_LIST = re.compile(r"\s*\[\s*[{\]]")
_UNKNOWN_REQUEST = f"not a known request body: it has none of {', '.join(MESSAGE_FIELDS)}"
_UNKNOWN_RESPONSE = "response: not a whole reply of Chat Completions, Responses, Anthropic Messages or Gemini"


class Conversation(NamedTuple):
    messages: list[Message]
    delta: bool  # the messages follow what the session has, and do not repeat it


def read_conversation(document: Json) -> Conversation:
    """Of an event that is a body, or has one in `request`. Raises ShapeError."""
    response = document.get("response")
    if any(document.get(field) is not None for field in MESSAGE_FIELDS):
        messages, delta = read_request(document, alone="model" in document)
        if document.get("messages") is None and not _DATA_SET_FIELDS.isdisjoint(document):
            raise ShapeError("not a known request body: it has instruction or output, which would go unread")
        # Beside `messages`, `response` may be a field of the sender's own, and unknown fields are ignored.
        is_reply = response is not None and (
            document.get("messages") is None
            or (isinstance(response, dict) and not _REPLY_FIELDS.isdisjoint(response))
        )
        return Conversation(messages + (read_response(response) if is_reply else []), delta)
    request = document.get("request")
    try:
        messages, delta = Conversation([], True) if request is None else read_request(request)
    except ShapeError as error:
        raise ShapeError(f"request: {error}", error.reason) from None
    return Conversation(messages + ([] if response is None else read_response(response)), delta)


def read_request(body: Any, *, alone: bool = True) -> Conversation:
    """Raises ShapeError. With `alone` only one field may hold messages, or a decoy could be read."""
    if not isinstance(body, dict):
        raise ShapeError("must be a JSON object")
    fields = [field for field in MESSAGE_FIELDS if body.get(field) is not None]
    if not fields:
        raise ShapeError(_UNKNOWN_REQUEST)
    field = fields[0]
    if alone and len(fields) > 1 and field != OTEL_INPUT:
        raise ShapeError(f"{' and '.join(fields)}: only one of them can hold the messages")
    said = _system(body)
    if field.startswith("gen_ai."):
        for name in fields:
            said += read_messages(_structure(body[name], name), name)
    else:
        said += _template(body) + read_messages(_as_messages(body[field], field), field)
    stored = field == "input" and bool(body.get("previous_response_id") or body.get("conversation"))
    return Conversation(rendered(said), stored or field == OTEL_OUTPUT or body.get("delta") is True)


def read_response(body: Any) -> list[Message]:
    """Every choice or candidate is a message. Raises ShapeError."""
    return rendered(_reply(body))


def split_response(body: Any) -> tuple[list[Message], list[Call]]:
    """What a reply says without its calls, and the calls to gate. Raises ShapeError."""
    reply = _reply(body)
    calls = [part.call for said in reply for part in said.parts if part.kind is Kind.CALL]
    if None in calls:
        raise ShapeError("response: a tool call has no name")
    rest = (Said(role, [part for part in parts if part.kind is not Kind.CALL]) for role, parts in reply)
    return [message for message in rendered(rest) if message.text], [call for call in calls if call]


def conversation_id(document: Json) -> Any:
    """What a body calls its conversation, or None."""
    body = document["request"] if isinstance(document.get("request"), dict) else document
    conversation, metadata = body.get("conversation"), body.get("metadata")
    names = (
        body.get("litellm_session_id"),
        metadata.get("session_id") if isinstance(metadata, dict) else None,
        body.get("gen_ai.conversation.id"),
        body.get("input") is not None
        and (conversation.get("id") if isinstance(conversation, dict) else conversation),
    )
    return next((name for name in names if name != "" and type(name) in (str, int)), None)


def _system(body: Json) -> list[Said]:
    config = body.get("config")  # where Gemini's SDKs take it
    said = []
    for holder in (body, config) if isinstance(config, dict) else (body,):
        for field in _SYSTEM_FIELDS:
            value = holder.get(field)
            if field == _OTEL_SYSTEM and isinstance(value, str) and _JSON_LIST.match(value):
                value = _structure(value, field)
            if isinstance(value, dict) and "parts" in value:
                value = value["parts"]
            if value:
                said.append(Said(Role.SYSTEM, list(map(read_keyed_part, listed(value)))))
    return said


def _template(body: Json) -> list[Said]:
    """A stored Responses prompt is filled with these, so they reach the model too."""
    prompt = body.get("prompt")
    variables = prompt.get("variables") if isinstance(prompt, dict) else None
    if not variables:
        return []
    return [Said(Role.USER, [Part(Kind.WORDS, render_unknown({"variables": variables}))])]


def _as_messages(value: Any, field: str) -> Any:
    if field == "input" and isinstance(value, str):
        return [{"role": "user", "content": value}]
    if field != "contents":
        return value
    # Gemini also takes one message, or the parts of one, without the list around it.
    entries = value if isinstance(value, list) else [value]
    if any(isinstance(entry, dict) and entry.keys() & {"role", "parts"} for entry in entries):
        return entries
    return [{"parts": entries}] if entries else []


def _structure(value: Any, field: str) -> Any:
    """A span's attributes cannot nest, so there it is a JSON string."""
    try:
        return load_json(value.encode()) if isinstance(value, str) else value
    except ValueError:
        raise ShapeError(f"{field}: not valid JSON. An attribute length limit may have cut it off") from None


def _reply(body: Any) -> list[Said]:
    items: Any
    match body:
        case {"choices": list(choices)} if all(_holds(choice, "message") for choice in choices):
            items = [{"role": "assistant", "content": None} | choice["message"] for choice in choices]
        case {"candidates": list(candidates)} if all(isinstance(each, dict) for each in candidates):
            # A candidate that was blocked or cut off can have no content, or content with no parts.
            items = [{"parts": []} | each["content"] for each in candidates if _holds(each, "content")]
        case {"output": list(items)}:
            pass
        case {"role": str()}:
            items = [body]
        case dict() if body.get(OTEL_OUTPUT) is not None:
            items = _structure(body[OTEL_OUTPUT], OTEL_OUTPUT)
        case {"error": dict()} | {"promptFeedback": dict()} | {"prompt_feedback": dict()}:
            items = []
        case _:
            raise ShapeError(_UNKNOWN_RESPONSE)
    return read_messages(items, "response", Role.ASSISTANT)


def _holds(value: Any, key: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(key), dict)
