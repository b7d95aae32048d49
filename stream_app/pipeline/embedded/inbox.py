"""The embedded engine's turns topic: inputs that were accepted and are not yet decided."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from stream_app.model.errors import OutageError, TurnwatchError

# No write-ahead log and secure deletion, so that a decided input leaves no text behind.
_SCHEMA = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS inputs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, value BLOB NOT NULL, sent_at_ms INTEGER NOT NULL
);
"""


class Accepted(NamedTuple):
    number: int
    value: bytes
    sent_at_ms: int


class Inbox:
    def __init__(self, path: Path) -> None:
        try:
            self._db = sqlite3.connect(path)
            self._db.executescript(_SCHEMA)
            rows = self._db.execute("SELECT * FROM inputs ORDER BY number").fetchall()
        except sqlite3.Error as error:
            raise TurnwatchError(f"Cannot open the inbox {path}: {error}.") from error
        self._left_over = [Accepted(*row) for row in rows]

    def close(self) -> None:
        self._db.close()

    def take_unfinished(self) -> list[Accepted]:
        """What the last run accepted and did not decide."""
        left_over, self._left_over = self._left_over, []
        return left_over

    def accept(self, value: bytes, sent_at_ms: int) -> Accepted:
        """Returns once the input is on disk."""
        number = self._write("INSERT INTO inputs VALUES (NULL, ?, ?)", value, sent_at_ms)
        return Accepted(number, value, sent_at_ms)

    def finish(self, number: int) -> None:
        self._write("DELETE FROM inputs WHERE number = ?", number)

    def _write(self, statement: str, *values: object) -> int:
        try:
            with self._db:
                return self._db.execute(statement, values).lastrowid or 0
        except sqlite3.Error as error:
            raise OutageError(f"SQLite failed: {error}.") from error
