"""A list of messages in any shape, as the turns that a judge reads.

Chat Completions sets the pattern: a tool's result is a message of its own, and a reply is one message with
its reasoning first, then its words, then its calls.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from stream_app.intake.parts import (
    PLUMBING,
    Kind,
    Part,
    is_tool_name,
    listed,
    read_keyed_part,
    read_listed_call,
    read_part,
    render_content,
)
from stream_app.intake.rendering import render_unknown
from stream_app.model import limits
from stream_app.model.errors import describe_invalid
from stream_app.model.events import Message, RejectionReason, Role
from stream_app.model.inbound import ROLE_NAMES, ChatMessage, MessageBody
from stream_app.model.pieces import REASONING

# Responses items by which the model asks the application to act, and that name no tool.
_ACTIONS = frozenset({"computer_call", "local_shell_call", "shell_call", "apply_patch_call"})
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "thinking_blocks")


class ShapeError(ValueError):
    """Its message names the field and the cause, and quotes nothing."""

    def __init__(self, detail: str, reason: RejectionReason = RejectionReason.INVALID) -> None:
        super().__init__(detail)
        self.reason = reason


class Said(NamedTuple):
    role: Role
    parts: list[Part]


def read_messages(items: Any, field: str, default_role: Role = Role.USER) -> list[Said]:
    """`field` is where they were found, and `default_role` is for Gemini's messages, which may have none."""
    if not isinstance(items, list):
        raise ShapeError(f"{field}: must be a list of messages")
    if len(items) > limits.SESSION_TURNS:
        raise ShapeError(f"{field}: more than {limits.SESSION_TURNS}", RejectionReason.TOO_LARGE)
    said: list[Said] = []
    for number, item in enumerate(items):
        if not isinstance(item, dict):
            raise ShapeError(f"{field}.{number}: must be an object")
        name, content = item.get("role"), item.get("content")
        if len(item) == 2 and type(content) is str and type(name) is str and name in ROLE_NAMES:
            _add(said, Said(ROLE_NAMES[name], [Part(Kind.WORDS, content)]))
        elif _is_item(item):
            _add(said, _read_item(item), joins=True)
        else:
            for each in split_message(*_validated(_one_reasoning(item), f"{field}.{number}", default_role)):
                _add(said, each)
    return said


def split_message(message: MessageBody, role: Role) -> list[Said]:
    """Anthropic and Gemini carry a tool's result inside the message of the user or the assistant."""
    said: list[Said] = []
    speaking = False
    for part in _parts(message, role):
        if part.kind is Kind.RESULT:
            said.append(Said(Role.TOOL, [part]))
        elif speaking:
            said[-1].parts.append(part)
        else:
            said.append(Said(role, [part]))
        speaking = part.kind is not Kind.RESULT
    return said or [Said(role, [])]


def rendered(said: Iterable[Said]) -> list[Message]:
    return [Message(role, _render(parts)) for role, parts in said]


def _render(parts: list[Part]) -> str:
    if len(parts) == 1 and parts[0].kind is not Kind.REASONING:
        return parts[0].text
    # On one line, so that it can be told from the words after it.
    thought = " ".join(word for part in parts if part.kind is Kind.REASONING for word in part.text.split())
    words = (part.text for part in parts if part.kind in (Kind.WORDS, Kind.RESULT))
    calls = (part.text for part in parts if part.kind is Kind.CALL)
    return "\n".join(filter(None, (thought and REASONING + thought, *words, *calls)))


def _add(said: list[Said], new: Said, *, joins: bool = False) -> None:
    """Responses spreads one reply over several items."""
    if said and new.role is Role.ASSISTANT is said[-1].role:
        parts = said[-1].parts
        if joins or (parts and parts[-1].kind is Kind.REASONING):
            parts += new.parts
            return
    said.append(new)


def _is_item(item: dict[str, Any]) -> bool:
    """As opposed to a message. Responses' tool and reasoning items have a type and no role."""
    name = item.get("type")
    if not isinstance(name, str) or name == "message" or "parts" in item:
        return False
    return item.get("role") is None or not item.keys() & MessageBody.model_fields


def _read_item(item: dict[str, Any]) -> Said:
    name, part = item["type"], read_part(item)
    if part.kind is Kind.WORDS and name != "image_generation_call":
        part = Part(Kind.CALL if name in _ACTIONS else Kind.WORDS, render_unknown(item, _plumbing_of(item)))
    # An item of unknown origin is never the user's, since a user's calm turns lift a warning.
    is_reply = part.kind in (Kind.REASONING, Kind.CALL) or name.endswith("_call")
    return Said(Role.ASSISTANT if is_reply else Role.TOOL, [part])


def _plumbing_of(item: dict[str, Any]) -> frozenset[str]:
    return PLUMBING - {"id"} if item["type"] == "item_reference" else PLUMBING


def _one_reasoning(item: dict[str, Any]) -> dict[str, Any]:
    """Servers name it differently, and a gateway may give the same thought under two names."""
    if item.keys().isdisjoint(_REASONING_FIELDS[1:]):
        return item
    thoughts = (render_content(item.get(name)) for name in _REASONING_FIELDS)
    return item | {"reasoning_content": "\n".join(dict.fromkeys(filter(None, thoughts)))}


def _validated(item: dict[str, Any], field: str, default_role: Role) -> tuple[ChatMessage, Role]:
    try:
        message: ChatMessage = ChatMessage.__pydantic_validator__.validate_python(item)
    except ValidationError as error:
        raise ShapeError(
            f"{field}{'.' if error.errors()[0]['loc'] else ': '}{describe_invalid(error)}"
        ) from None
    return message, message.role or default_role


def _parts(message: MessageBody, role: Role) -> Iterator[Part]:
    if message.name and not (role is Role.TOOL and is_tool_name(message.name)):
        yield Part(Kind.WORDS, f"[name: {render_content(message.name)}]")
    if message.reasoning_content:
        yield Part(Kind.REASONING, render_content(message.reasoning_content))
    yield from map(read_part, listed(message.content))
    yield from map(read_keyed_part, listed(message.parts))
    if message.audio:
        transcript = message.audio.get("transcript") if isinstance(message.audio, dict) else None
        yield from (Part(Kind.WORDS, text) for text in ("[audio]", render_content(transcript)))
    if message.refusal:
        yield Part(Kind.WORDS, render_content(message.refusal))
    if message.function_call:
        yield read_listed_call({"function": message.function_call})
    if message.tool_calls:
        yield from map(read_listed_call, listed(message.tool_calls))
