"""Finds the session of a record that was rejected, so that the failure does not read as safe.

Only the record's own top-level fields count. A `session_id` inside tool arguments or content is
a user's text, and must not get someone else's session restricted.
"""

import re
from typing import Any

from pydantic import ValidationError

from stream_app.intake.json_text import load_json
from stream_app.model import limits
from stream_app.model.events import SessionKey
from stream_app.model.inbound import SessionFields

TAIL_BYTES = 4096
_HEAD_BYTES = 2 * limits.RECORD_BYTES
_MOST_BRACKETS = 100_000

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_NAME = rb'"(?P<name>session_id|tenant)"\s*+:\s*+'
_FIELD = _NAME + rb"(?P<value>" + _STRING + rb"|null|-?\d++(?=[\s,}]))?"
_SKIPPED = rb'(?:[^"\[\]{}]++|(?!"(?:session_id|tenant)"\s*+:)' + _STRING + rb")*+"
_TOKEN = re.compile(
    _SKIPPED + rb"(?:(?P<open>[\[{])|(?P<close>[\]}])|" + _FIELD + rb'|(?P<unclosed>")|\Z)', re.DOTALL
)
_FLAT_FIELDS = rb"(?:\s*+,\s*+" + _STRING + rb"\s*+:\s*+(?:" + _STRING + rb"|[\w.+-]++))*+"
_CLOSING_FIELD = re.compile(_FIELD + rb"(?=" + _FLAT_FIELDS + rb"\s*+}[\s,]*+\Z)", re.DOTALL)

_UNREADABLE = object()


def session_of(fields: dict[str, Any], log_key: bytes | None) -> SessionKey | None:
    """An unreadable tenant gives no session: the same id without a tenant is someone else's."""
    for session_id in (fields.get("session_id"), log_key and log_key.decode("utf-8", "replace")):
        try:
            named = SessionFields.model_validate({"session_id": session_id, "tenant": fields.get("tenant")})
        except ValidationError:
            continue
        return SessionKey(named.tenant, named.session_id)
    return None


def salvage_fields(data: bytes) -> dict[str, Any]:
    """The session fields of a record that cannot be parsed, in bounded time."""
    fields: dict[str, Any] = {}
    depth = 0
    lost_track = len(data) > _HEAD_BYTES
    for count, token in enumerate(_TOKEN.finditer(data, 0, _HEAD_BYTES)):
        if token["unclosed"] or count > _MOST_BRACKETS:
            lost_track = True
            break
        depth += bool(token["open"]) - bool(token["close"])
        if token["name"] and depth == 1:
            fields[token["name"].decode()] = _value(token)
    if lost_track:
        for token in _CLOSING_FIELD.finditer(data[-TAIL_BYTES:]):
            fields.setdefault(token["name"].decode(), _value(token))
    return fields


def _value(token: re.Match[bytes]) -> Any:
    try:
        return load_json(token["value"] or b"")
    except ValueError:
        return _UNREADABLE
