"""Which decisions one partition of the actions topic has carried, so that repeats and stale ones are known.

The topic itself is the durable record, and this is an index over its recent part, in a temporary file.
Whatever repeats or outranks an action was published after that action was decided. So to place an action,
it is enough to have read the partition from its `decided_at` on, less the error of the workers' clocks.
"""

import json
import math
import sqlite3
from enum import Enum, auto

from stream_app.client.results import Action

_KEPT_MS = 3_600_000


class Novelty(Enum):
    CURRENT = auto()
    STALE = auto()  # not seen before, but a higher `seq` was
    REPEAT = auto()


class Seen:
    def __init__(self) -> None:
        self.since_ms: float = math.inf  # it has every record that was published from then on
        self._db = sqlite3.connect("")  # spills to a temporary file beyond SQLite's 2 MB of cache
        self._db.execute(
            "CREATE TABLE seen (session TEXT, seq INT, at_ms INT, PRIMARY KEY (session, seq)) WITHOUT ROWID"
        )

    def novelty(self, action: Action) -> Novelty:
        query = "SELECT min(seq) FROM seen WHERE session = ? AND seq >= ?"
        (nearest,) = self._db.execute(query, (_session(action), action.seq)).fetchone()
        if nearest is None:
            return Novelty.CURRENT
        return Novelty.REPEAT if nearest == action.seq else Novelty.STALE

    def add(self, action: Action, published_ms: int) -> None:
        self._db.execute(
            "INSERT INTO seen VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at_ms = max(at_ms, excluded.at_ms)",
            (_session(action), action.seq, published_ms),
        )

    def trim(self, needed_ms: float) -> None:
        """Forgetting is safe: an action older than `since_ms` makes the reader go back for the rest."""
        if needed_ms - self.since_ms > 2 * _KEPT_MS:
            self.since_ms = needed_ms - _KEPT_MS
            self._db.execute("DELETE FROM seen WHERE at_ms < ?", (self.since_ms,))

    def close(self) -> None:
        self._db.close()


def _session(action: Action) -> str:
    return json.dumps((action.tenant, action.session_id))
