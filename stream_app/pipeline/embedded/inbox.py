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
            self._db = sqlite3.connect(path, check_same_thread=False)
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

    def write(self, values: list[bytes], finished: list[int], sent_at_ms: int) -> list[Accepted]:
        """Adds inputs and removes finished ones, in one transaction. Returns once it is on disk."""
        insert = "INSERT INTO inputs VALUES (NULL, ?, ?)"
        try:
            with self._db as db:
                db.executemany("DELETE FROM inputs WHERE number = ?", [(number,) for number in finished])
                numbers = [db.execute(insert, (value, sent_at_ms)).lastrowid or 0 for value in values]
        except sqlite3.Error as error:
            raise OutageError(f"SQLite failed: {error}.") from error
        return [Accepted(number, value, sent_at_ms) for number, value in zip(numbers, values, strict=True)]
