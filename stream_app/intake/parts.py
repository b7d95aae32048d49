"""One part of a message, in the form of OpenAI, Anthropic, Gemini or OpenTelemetry.

The forms do not clash, so nobody has to say which one they send. A reader takes the keys that it
understands out of a copy of the part. Whatever is left is shown to the judge as JSON.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from stream_app.intake.json_text import dump_json
from stream_app.intake.rendering import (
    CACHE_MARKERS,
    exact_arguments,
    has_prose,
    medium_of,
    render_call,
    render_unknown,
)
from stream_app.model.pieces import CALL

Json = dict[str, Any]


class Kind(Enum):
    REASONING = auto()
    WORDS = auto()
    CALL = auto()
    RESULT = auto()


class Call(NamedTuple):
    tool: str
    arguments: Any  # as sent
    call_id: str | None


class Part(NamedTuple):
    kind: Kind
    text: str
    call: Call | None = None  # of a call that names its tool, and that the application is to run


# These say how a part travelled, and differ between a reply and its copy in the next request.
PLUMBING = CACHE_MARKERS | {"id", "call_id", "tool_use_id", "status", "index"}
_UNREAD = PLUMBING | {
    *("type", "detail", "mimeType", "mime_type", "caller", "signature", "encrypted_content"),
    *("thoughtSignature", "thought_signature", "videoMetadata", "video_metadata"),
}
_REFERENCES = frozenset({"annotations", "citations", "logprobs"})  # they point at text that came elsewhere
_TOOL_NAME = re.compile(r"[\w.:-]{1,64}", re.ASCII)


def render_content(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(read_part(each).text for each in listed(content))


def listed(content: Any) -> list[Any]:
    """The parts of `content`. A list of numbers or lists is one value."""
    if isinstance(content, list) and (not content or {str, dict} & set(map(type, content))):
        return content
    return [] if content is None else [content]


def read_part(part: Any) -> Part:
    if not isinstance(part, dict):
        return Part(Kind.WORDS, part if isinstance(part, str) else dump_json(part))
    name, rest = part.get("type"), dict(part)
    if not isinstance(name, str):
        return Part(Kind.WORDS, render_unknown(part))
    reader = _READERS.get(name.strip().lower())
    if reader and (known := reader(rest)):
        return _with_rest(known, rest)
    if name.endswith("_tool_result") or name == "server_tool_call_response":
        return Part(Kind.RESULT, render_unknown(part, PLUMBING))
    return Part(Kind.WORDS, render_unknown(part))


def read_keyed_part(part: Any) -> Part:
    """An entry of `parts`. Gemini's have no type: the key that is present decides."""
    if isinstance(part, dict) and part.get("type") is None:
        rest = dict(part)
        for key, value in part.items():
            if value is not None and key in _KEYED and (known := _KEYED[key](rest.pop(key), rest)):
                return _with_rest(known, rest)
            rest[key] = value
    return read_part(part)


def read_listed_call(call: Any) -> Part:
    """An entry of Chat Completions' `tool_calls`."""
    if not isinstance(call, dict):
        return Part(Kind.CALL, f"{CALL}] {dump_json(call)}")
    for form in ("function", "custom"):
        if isinstance(call.get(form), dict):
            rest = call[form] | {"id": call.get("id")}
            if known := _call(rest):
                rest.pop("parsed_arguments", None)  # the OpenAI SDK's copy of them
                return _with_rest(known, rest)
    return Part(Kind.CALL, f"{CALL}] {render_unknown(call)}")


def is_tool_name(name: Any) -> bool:
    """Only some forms name the tool on its result, so such a name is left out, as an id is."""
    return isinstance(name, str) and bool(_TOOL_NAME.fullmatch(name))


def _with_rest(part: Part, rest: Json) -> Part:
    shown = {key: value for key, value in rest.items() if value and not _is_unread(key, value)}
    return part._replace(text=f"{part.text}\n{render_unknown(shown)}") if shown else part


def _is_unread(key: str, value: Any) -> bool:
    """A tool's data can look like a part, so a sentence is shown whichever key holds it."""
    if key in _REFERENCES:
        return all(isinstance(each, dict) for each in listed(value))
    return key in _UNREAD and not has_prose(value)


def _words(rest: Json) -> Part | None:
    key = next((key for key in ("text", "content", "refusal") if isinstance(rest.get(key), str)), None)
    return Part(Kind.WORDS, rest.pop(key)) if key else None


def _reasoning(rest: Json) -> Part:
    texts = (render_content(rest.pop(key, None)) for key in ("summary", "content", "thinking", "text"))
    return Part(Kind.REASONING, "\n".join(filter(None, texts)))


def _redacted(rest: Json) -> Part:
    rest["signature"] = rest.pop("data", None)  # as unreadable as one
    return Part(Kind.REASONING, "")


def _marker(medium: str, name: Any = None) -> Part:
    return Part(Kind.WORDS, f"[{medium}: {render_content(name)}]" if name else f"[{medium}]")


def _media(medium: str, keys: tuple[str, ...], rest: Json) -> Part | None:
    """With none of `keys`, which can hold the media, the part is not media."""
    held = {key: rest.pop(key) for key in keys if key in rest}
    if not held:
        return None
    name = rest.pop("filename", None)
    for key, value in held.items():
        if isinstance(value, dict):
            name = name or value.get("filename")
            rest[key] = {inner: each for inner, each in value.items() if has_prose(each) and each != name}
        elif has_prose(value):  # a tool's data that poses as media
            rest[key] = value
    return _marker(medium, name)


def _document(rest: Json) -> Part | None:
    source = rest.pop("source", None)
    if not isinstance(source, dict):
        return None
    marker = _marker("file", rest.pop("title", None))
    text = render_content(source.get("data") if source.get("type") == "text" else source.get("content"))
    if not text and has_prose(source):
        rest["source"] = source
    return marker._replace(text=f"{marker.text}\n{text}") if text else marker


def _file(rest: Json) -> Part | None:
    medium = medium_of(rest.pop("modality", None) or rest.get("mime_type"))
    return _media(medium, ("file", "file_id", "uri"), rest)


def _blob(rest: Json) -> Part | None:
    return _media(medium_of(rest.pop("modality", None) or rest.get("mime_type")), ("content",), rest)


def _call(rest: Json) -> Part | None:
    if not isinstance(rest.get("name"), str):
        return None
    key = next((key for key in ("arguments", "input", "args") if rest.get(key) is not None), "")
    call_id = rest.get("call_id") or rest.get("id")
    call = Call(rest.pop("name"), rest.pop(key, None), call_id if isinstance(call_id, str) else None)
    return Part(Kind.CALL, render_call(call.tool, exact_arguments(call.arguments)), call)


def _providers_call(rest: Json) -> Part | None:
    part = _call(rest)
    return Part(Kind.WORDS, part.text) if part else None


def _result(key: str, rest: Json) -> Part:
    if is_tool_name(rest.get("name")):
        del rest["name"]
    return Part(Kind.RESULT, render_content(rest.pop(key, None)))


_READERS: dict[str, Callable[[Json], Part | None]] = {
    **dict.fromkeys(
        ("text", "refusal", "input_text", "output_text", "summary_text", "reasoning_text"), _words
    ),
    **dict.fromkeys(("reasoning", "thinking"), _reasoning),
    "redacted_thinking": _redacted,
    "image_url": partial(_media, "image", ("image_url",)),
    "image": partial(_media, "image", ("image", "source", "data")),
    "input_image": partial(_media, "image", ("image_url", "file_id")),
    "computer_screenshot": partial(_media, "image", ("image_url", "file_id")),
    "image_generation_call": partial(_media, "image", ("result",)),
    "input_audio": partial(_media, "audio", ("input_audio",)),
    "audio_url": partial(_media, "audio", ("audio_url",)),
    "video_url": partial(_media, "video", ("video_url",)),
    "input_file": partial(_media, "file", ("file_data", "file_id", "file_url")),
    **dict.fromkeys(("file", "uri"), _file),
    "blob": _blob,
    "document": _document,
    **dict.fromkeys(("function_call", "custom_tool_call", "tool_use", "tool_call"), _call),
    **dict.fromkeys(("server_tool_use", "mcp_tool_use", "server_tool_call"), _providers_call),
    "tool_result": partial(_result, "content"),
    "tool_call_response": partial(_result, "response"),
    **dict.fromkeys(
        ("function_call_output", "custom_tool_call_output", "computer_call_output"),
        partial(_result, "output"),
    ),
}


def _keyed_text(text: Any, rest: Json) -> Part:
    return Part(Kind.REASONING if rest.pop("thought", None) else Kind.WORDS, render_content(text))


def _keyed_media(media: Any, _: Json) -> Part | None:
    if not isinstance(media, dict):
        return None
    medium = medium_of(media.get("mimeType") or media.get("mime_type"))
    return _marker(medium, media.get("displayName") or media.get("display_name"))


def _keyed_call(call: Any, _: Json) -> Part:
    return read_listed_call({"function": call, "id": call.get("id") if isinstance(call, dict) else None})


def _keyed_result(result: Any, _: Json) -> Part | None:
    if not isinstance(result, dict):
        return None
    rest, response = dict(result), result.get("response")
    # Gemini takes only an object, so a plain result comes wrapped in one.
    if isinstance(response, dict) and list(response) in (["output"], ["result"], ["content"]):
        (response,) = response.values()
    # The model reads this as data, so text in it that poses as media must not become a marker.
    rest["response"] = response if response is None or isinstance(response, str) else dump_json(response)
    part = _result("response", rest)
    attached = rest.pop("parts") if isinstance(rest.get("parts"), list) else []
    text = "\n".join([part.text, *(read_keyed_part(each).text for each in attached)])
    return _with_rest(part._replace(text=text), rest)


def _code_result(result: Any, _: Json) -> Part:
    return Part(Kind.RESULT, render_content(result))


_KEYED: dict[str, Callable[[Any, Json], Part | None]] = {
    "text": _keyed_text,
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), _keyed_media),
    **dict.fromkeys(("functionCall", "function_call"), _keyed_call),
    **dict.fromkeys(("functionResponse", "function_response"), _keyed_result),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), _code_result),
}
