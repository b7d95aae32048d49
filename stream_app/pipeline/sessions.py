"""Sessions in memory, and a bounded cache of the idle ones."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from stream_app.model.events import SessionKey
from stream_app.model.records import Link
from stream_app.model.state import SessionState
from stream_app.model.transcript import Transcript
from stream_app.store.formats import read_control, read_turns
from stream_app.store.port import Stored


@dataclass(slots=True)
class Session:
    key: SessionKey
    state: SessionState
    link: Link | None = None  # its newest audit record
    input_marks: set[str] = field(default_factory=set)
    transcript: Transcript = field(default_factory=Transcript)
    judge_memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_store(cls, key: SessionKey, stored: Stored) -> "Session":
        control = read_control(stored.control)
        transcript = Transcript(read_turns(stored.texts))
        return cls(key, control.state, control.link, set(stored.input_marks), transcript)

    @property
    def size_bytes(self) -> int:
        """An estimate, which allows for the judge's memo holding the text a second time."""
        return (
            3000 + 100 * len(self.input_marks) + 600 * len(self.transcript.turns) + 3 * self.transcript.chars
        )


class SessionCache:
    """Shared by a process's partitions. A session comes back only to the `owner` that put it here."""

    def __init__(self, limit_bytes: int) -> None:
        self._free_bytes = limit_bytes
        self._idle: OrderedDict[SessionKey, tuple[Session, object, int]] = OrderedDict()

    def take(self, key: SessionKey, owner: object) -> Session | None:
        if key not in self._idle:
            return None
        session, put_by, size_bytes = self._idle.pop(key)
        self._free_bytes += size_bytes
        return session if put_by is owner else None

    def put(self, session: Session, owner: object) -> None:
        self.take(session.key, owner)
        size_bytes = session.size_bytes
        self._idle[session.key] = (session, owner, size_bytes)
        self._free_bytes -= size_bytes
        while self._free_bytes < 0:
            self._free_bytes += self._idle.popitem(last=False)[1][2]
