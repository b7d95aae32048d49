"""Sessions in memory, and a bounded cache of the idle ones."""

import sys
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from stream_app.core.recall import Recall
from stream_app.model.events import SessionKey
from stream_app.model.records import Link
from stream_app.model.state import SessionState
from stream_app.model.transcript import Transcript
from stream_app.pipeline.room import Room
from stream_app.store.formats import read_control, read_pages
from stream_app.store.port import Stored


@dataclass(slots=True)
class Session:
    key: SessionKey
    state: SessionState
    link: Link | None = None  # its newest audit record
    recall: Recall = field(default_factory=Recall)
    judge_memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_store(cls, key: SessionKey, stored: Stored) -> "Session":
        control, pages = read_control(stored.control), read_pages(stored.texts)
        recall = Recall(Transcript(turn for page in pages.values() for turn in page.turns), stored.notes)
        recall.keep_cases(control.state, {seq: page.case for seq, page in pages.items()})
        return cls(key, control.state, control.link, recall)

    @property
    def size_bytes(self) -> int:
        """An estimate, which allows for the judge's memo and the reviews holding the text again."""
        transcript, copies = self.recall.transcript, 4 if self.recall.cases else 3
        return 3000 + 200 * len(self.recall.notes) + 600 * len(transcript.turns) + copies * transcript.chars


class SessionCache:
    """Shared by a process's partitions. A session comes back only to the `owner` that put it here."""

    def __init__(self, limit_bytes: int, in_use_limit_bytes: int) -> None:
        self.in_use = Room(sys.maxsize, in_use_limit_bytes)  # sessions with a lane, which are not in here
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
