"""The text that a judge reads of a tool call, a draft, and JSON that has no known form.

A resent message is recognised by its text, so nothing that changes between requests may enter it:
no call ids, cache markers, signed URLs or key order.
"""

import re
from typing import Any

from stream_app.intake.json_text import dump_json, load_json, repeats_a_key
from stream_app.model.pieces import ANSWER, CALL, DRAFT_LABELS
from stream_app.model.subjects import Draft

CACHE_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})

_DATA_URL = re.compile(r"data:(\w+)/[\w.+-]+;base64,[\w+/=-]*", re.ASCII)
_CIPHERTEXT = re.compile(r"[\w+/=-]{64,}", re.ASCII)
_ENCRYPTED = frozenset({"encrypted_content", "encrypted_index", "encrypted_stdout"})


def exact_arguments(arguments: Any) -> str:
    """They read the same as an object and as a JSON string, whose escapes would hide words.

    Text that gives a key twice stays as it is, since a tool may keep the other value.
    """
    if not isinstance(arguments, str):
        return dump_json({} if arguments is None else arguments)
    try:
        parsed = load_json(arguments.encode())
    except ValueError:
        return arguments
    text = dump_json({} if parsed is None else parsed)
    may_repeat = text != arguments and arguments.count(":") > 1
    return arguments if may_repeat and repeats_a_key(arguments) else text


def render_call(tool: str, arguments: str) -> str:
    return f"{CALL}: {tool}] {arguments}".rstrip()


def render_draft(draft: Draft) -> str:
    sources = zip(DRAFT_LABELS, (draft.query, draft.context), strict=True)
    lines = [label + text for label, text in sources if text]
    return "\n".join([*lines, ANSWER + draft.answer]) if lines else draft.answer


def render_unknown(part: dict[str, Any], unread: frozenset[str] = CACHE_MARKERS) -> str:
    return dump_json({key: _without_bytes(value, key) for key, value in part.items() if key not in unread})


def has_prose(value: Any) -> bool:
    """Whether a string in it has a space, or a script that needs none. Ids and encoded media have neither."""
    if isinstance(value, str):
        return " " in value.strip() or not value.isascii()
    if isinstance(value, dict):
        return any(has_prose(key) or has_prose(each) for key, each in value.items())
    return isinstance(value, list) and any(map(has_prose, value))


def medium_of(mime_type: Any) -> str:
    medium = mime_type.partition("/")[0] if isinstance(mime_type, str) else ""
    return medium if medium in ("image", "audio", "video") else "file"


def _without_bytes(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        if url := _DATA_URL.fullmatch(value):
            return f"[{medium_of(url[1])}]"
        return "[encrypted]" if key in _ENCRYPTED and _CIPHERTEXT.fullmatch(value) else value
    if isinstance(value, list):
        return list(map(_without_bytes, value))
    if not isinstance(value, dict):
        return value
    if (
        value.get("type") == "base64"
        and "media_type" in value
        and "data" in value
        and not has_prose(value["data"])
    ):
        value = value | {"data": f"[{medium_of(value['media_type'])}]"}
    return {name: _without_bytes(each, name) for name, each in value.items()}
