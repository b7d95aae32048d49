"""Records whose seal failed. Each is reported once, and not again as the hole that it leaves in a chain."""

import re
from array import array
from collections import Counter
from typing import Any

import orjson

from stream_app.audit.chain import short
from stream_app.audit.findings import Damage, Finding, named, place, records_are, sessions_among
from stream_app.audit.keys import UnknownKeyError
from stream_app.audit.recorded import Invalid
from stream_app.model.events import SessionKey

SEAL = re.compile(rb'"key_id": ?"\w*", ?"mac": ?"([0-9a-f]{64})"')
_RECORD_END = re.compile(SEAL.pattern + rb"\s*\}")


class Spoilt:
    def __init__(self) -> None:
        self.unknown_keys: Counter[str] = Counter()
        self.first_unknown: int | None = None
        self.last_position = -1
        self.edited = array("q")
        self._macs: set[int] = set()
        self._claims: dict[tuple[SessionKey | None, int], None] = {}
        self._shapeless: list[int] = []  # too broken to say which record they were
        self._sessions: list[SessionKey | None] = []

    def add(self, invalid: Invalid) -> None:
        position, error, data = invalid
        self.last_position = position
        macs = [short(mac.decode()) for mac in SEAL.findall(data)]
        self._macs.update(macs)
        if isinstance(error, UnknownKeyError):
            self.unknown_keys[error.key_id] += 1
            self.first_unknown = position if self.first_unknown is None else self.first_unknown
            return
        self.edited.append(position)
        if claim := _claim(data):
            self._claims[claim] = None
        elif not macs:
            self._shapeless.append(position)

    def holds(self, key: SessionKey | None, seq: int, mac: int) -> bool:
        """Whether one of these is that record. A single edit leaves either its MAC or its name."""
        found = mac in self._macs or (key, seq) in self._claims
        if found:
            self._sessions.append(key)
        return found

    def could_hold(self, key: SessionKey | None, after: float, before: float) -> bool:
        """Whether a shapeless line lies where a record is missing. Each stands for one record at most."""
        for index, position in enumerate(self._shapeless):
            if after < position < before:
                del self._shapeless[index]
                self._sessions.append(key)
                return True
        return False

    def findings(self, name: str, unit: str) -> list[Finding]:
        if not self.edited:
            return []
        sessions = sessions_among([*(key for key, _ in self._claims), *self._sessions])
        message = f"{records_are(len(self.edited))} not as signed: changed, or not written by Turnwatch."
        if sessions:
            message += f" This affects {named(sessions)}."
        return [Finding(Damage.EDIT, place(name, unit, self.edited), message, sessions, not sessions)]


def is_cut_short(data: bytes) -> bool:
    """Whether a line is only the start of a record."""
    return data.startswith(b"{") and not _RECORD_END.search(data) and _json(data) is None


def _claim(data: bytes) -> tuple[SessionKey | None, int] | None:
    match _json(data):
        case {"tenant": str() | None as tenant, "session_id": str(session_id), "seq": int(seq)}:
            return SessionKey(tenant, session_id), seq
        case {"type": "checkpoint", "seq": int(seq)}:
            return None, seq
    return None


def _json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
