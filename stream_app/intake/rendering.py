"""Turns a message into the one text that a judge reads.

A resent message is recognised by this text, so nothing that changes between requests may enter it:
no call ids, cache markers, signed URLs or key order.
"""

from typing import Any

from stream_app.intake.json_text import dump_json, load_json, repeats_a_key
from stream_app.model.inbound import MessageBody
from stream_app.model.subjects import Draft

_CACHE_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_UNREAD = _CACHE_MARKERS | {"type", "detail", "mimeType", "mime_type"}

# A part's type, and the key that holds its text.
_TEXT_PARTS = {"text": "text", "refusal": "refusal"}

# A part's type, its marker, and the keys that can hold the media. With none of them, it is not media.
_MEDIA_PARTS = {
    "image_url": ("image", ("image_url",)),
    "image": ("image", ("image", "source", "data")),
    "input_audio": ("audio", ("input_audio",)),
    "audio_url": ("audio", ("audio_url",)),
    "video_url": ("video", ("video_url",)),
    "file": ("file", ("file",)),
}

# The key that describes a call, and the key in it that holds the arguments.
_CALL_FORMS = {"function": "arguments", "custom": "input"}


def render_message(message: MessageBody) -> str:
    lines = [render_content(message.content)]
    if message.audio:
        transcript = message.audio.get("transcript") if isinstance(message.audio, dict) else None
        lines += ["[audio]", render_content(transcript)]
    if message.refusal:
        lines.append(render_content(message.refusal))
    if message.function_call:
        lines.append(_render_listed_call({"function": message.function_call}))
    if message.tool_calls:
        calls = message.tool_calls if isinstance(message.tool_calls, list) else [message.tool_calls]
        lines.extend(map(_render_listed_call, calls))
    if message.name:
        lines.insert(0, f"[name: {render_content(message.name)}]")
    return "\n".join(filter(None, lines))


def render_content(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and (not content or {str, dict} & set(map(type, content))):
        return "\n".join(map(_render_part, content))
    if isinstance(content, dict):
        return _render_part(content)
    return "" if content is None else dump_json(content)


def render_arguments(arguments: Any) -> str:
    """They read the same as an object and as a JSON string, whose escapes would hide words."""
    if isinstance(arguments, str):
        try:
            arguments = load_json(arguments.encode())
        except ValueError:
            return str(arguments)
    return dump_json({} if arguments is None else arguments)


def exact_arguments(arguments: Any) -> str:
    """Text that gives a key twice stays as it is, since a tool may keep the other value."""
    if isinstance(arguments, str) and repeats_a_key(arguments):
        return arguments
    return render_arguments(arguments)


def render_call(tool: str, arguments: str) -> str:
    return f"[tool call: {tool}] {arguments}".rstrip()


def render_draft(draft: Draft) -> str:
    lines = [
        f"[{label}] {text}" for label, text in (("query", draft.query), ("context", draft.context)) if text
    ]
    return "\n".join([*lines, f"[answer] {draft.answer}"]) if lines else draft.answer


def _render_part(part: Any) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else dump_json(part)
    known = _read_known_part(part)
    if known is None:
        return _render_unknown(part)
    text, read_key = known
    rest = {key: value for key, value in part.items() if value and key != read_key and key not in _UNREAD}
    return f"{text}\n{dump_json(rest)}" if rest else text


def _read_known_part(part: dict[str, Any]) -> tuple[str, str] | None:
    """The part's text or marker, and the key that it came from."""
    kind = part.get("type")
    if not isinstance(kind, str):
        return None
    if kind in _TEXT_PARTS and isinstance(text := part.get(_TEXT_PARTS[kind]), str):
        return text, _TEXT_PARTS[kind]
    label, keys = _MEDIA_PARTS.get(kind, ("", ()))
    for key in keys:
        if key in part:
            filename = part[key].get("filename") if isinstance(part[key], dict) else None
            return f"[{label}: {render_content(filename)}]" if filename else f"[{label}]", key
    return None


def _render_listed_call(call: Any) -> str:
    if not isinstance(call, dict):
        return f"[tool call] {dump_json(call)}"
    for form, arguments_key in _CALL_FORMS.items():
        body = call.get(form)
        if isinstance(body, dict) and isinstance(body.get("name"), str):
            others = (value for key, value in body.items() if key not in ("name", arguments_key))
            if body.get(arguments_key) is not None or not any(others):  # else they are under another key
                return render_call(body["name"], render_arguments(body.get(arguments_key)))
    return f"[tool call] {_render_unknown(call)}"


def _render_unknown(part: dict[str, Any]) -> str:
    return dump_json({key: value for key, value in part.items() if key not in _CACHE_MARKERS})
