"""The embedded engine's store."""

import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stream_app.model.clock import now_ms
from stream_app.model.errors import OutageError, OutOfStepError, TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.store.port import (
    LOAD_BYTES,
    MOST_STRIKES,
    Actor,
    Change,
    Claim,
    OnAnnouncement,
    Schedule,
    Shelf,
    Stored,
    StoredStrike,
    TextChange,
    decode_key,
    encode_name,
)

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;  -- what a power cut loses here comes back from the audit
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS partition (id INTEGER PRIMARY KEY, owner TEXT, bookmark BLOB, pending BLOB);
CREATE TABLE IF NOT EXISTS sessions (
    name BLOB PRIMARY KEY, control BLOB NOT NULL,
    expires_at_ms INTEGER, text_expires_at_ms INTEGER, retry_at_ms INTEGER, deadline_ms INTEGER
);
CREATE TABLE IF NOT EXISTS notes (
    name BLOB REFERENCES sessions ON DELETE CASCADE, note TEXT, value TEXT, PRIMARY KEY (name, note)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS texts (
    name BLOB REFERENCES sessions ON DELETE CASCADE, seq INTEGER, text BLOB, PRIMARY KEY (name, seq)
);
CREATE TABLE IF NOT EXISTS actors (
    name BLOB REFERENCES sessions ON DELETE CASCADE, actor BLOB, PRIMARY KEY (name, actor)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS filings (
    shelf TEXT, item TEXT, name BLOB REFERENCES sessions ON DELETE CASCADE, PRIMARY KEY (shelf, item)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS strikes (
    actor BLOB, session_id TEXT, seq INTEGER, at_ms INTEGER, shadow INTEGER, expires_at_ms INTEGER,
    PRIMARY KEY (actor, session_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_strike_time ON strikes (actor, at_ms);
CREATE INDEX IF NOT EXISTS by_strike_expiry ON strikes (expires_at_ms);
CREATE INDEX IF NOT EXISTS by_actor ON actors (actor);
CREATE INDEX IF NOT EXISTS by_expiry ON sessions (expires_at_ms);
CREATE INDEX IF NOT EXISTS by_text_expiry ON sessions (text_expires_at_ms);
CREATE INDEX IF NOT EXISTS by_retry ON sessions (retry_at_ms) WHERE retry_at_ms NOTNULL;
CREATE INDEX IF NOT EXISTS by_deadline ON sessions (deadline_ms) WHERE deadline_ms NOTNULL;
CREATE INDEX IF NOT EXISTS by_session ON filings (name);
INSERT OR IGNORE INTO partition (id) VALUES (0);
PRAGMA wal_checkpoint(TRUNCATE);  -- a crash just after an erasure leaves the text in the write-ahead log
"""

_SAVE_SESSION = """
INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
SET control = ?2, expires_at_ms = ?3, text_expires_at_ms = ?4, retry_at_ms = ?5, deadline_ms = ?6
"""
_SAVE_STRIKE = """
INSERT INTO strikes VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
SET seq = ?3, at_ms = ?4, shadow = ?5, expires_at_ms = ?6 WHERE seq < ?3
"""
_STRIKES = """
SELECT session_id, at_ms, shadow FROM strikes WHERE actor = ? AND at_ms NOTNULL ORDER BY at_ms DESC LIMIT ?
"""
_SAVE_TEXT = "INSERT OR REPLACE INTO texts VALUES (?, ?, ?)"


class SqliteStore:
    def __init__(self, path: Path | None, on_announcement: OnAnnouncement | None = None) -> None:
        """With no path, the data lives in a temporary file that goes when the store is closed."""
        self._path, self._owner, self._on_announcement = path, "", on_announcement
        try:
            self._db = sqlite3.connect(path or "")
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise TurnwatchError(f"Cannot open the store {path}: {error}.") from error

    def close(self) -> None:
        self._db.close()

    async def claim(self) -> Claim:
        self._owner = uuid.uuid4().hex
        with self._transaction(as_owner=False) as db:
            db.execute("UPDATE partition SET owner = ?", (self._owner,))
            return Claim(*db.execute("SELECT bookmark, pending FROM partition").fetchone())

    async def load(self, keys: Sequence[SessionKey]) -> list[Stored | None]:
        found, bytes_left = [], LOAD_BYTES
        with self._transaction() as db:
            for key in keys:
                found.append(stored := _load(db, encode_name(*key)))
                bytes_left -= sum(map(len, stored.texts.values())) if stored else 0
                if bytes_left < 0:
                    break
        return found

    async def reserve(self, pending: bytes) -> None:
        with self._transaction() as db:
            db.execute("UPDATE partition SET pending = ?", (pending,))

    async def apply(self, changes: Sequence[Change], *, clear_pending: bool) -> None:
        with self._transaction() as db:
            for change in changes:
                _apply(db, change)
            if clear_pending:
                db.execute("UPDATE partition SET pending = NULL")
        if any(change.drop_text and not change.drop_notes for change in changes):
            # Erased text would otherwise stay in the write-ahead log.
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for change in changes:
            if self._on_announcement and change.announcement:
                self._on_announcement(encode_name(*change.key), change.announcement)

    async def restore_text(self, changes: Sequence[TextChange]) -> None:
        with self._transaction() as db:
            for key, seq, text, keep_ms in changes:
                name, expiry = encode_name(*key), _expiry(keep_ms)
                update = "UPDATE sessions SET text_expires_at_ms = ? WHERE name = ?"
                if db.execute(update, (expiry, name)).rowcount:
                    db.execute(_SAVE_TEXT, (name, seq, text))

    async def set_bookmark(self, bookmark: bytes) -> None:
        with self._transaction() as db:
            db.execute("UPDATE partition SET bookmark = ?", (bookmark,))

    async def due(self, schedule: Schedule, now_ms: int, limit: int) -> list[tuple[SessionKey, int]]:
        column = "retry_at_ms" if schedule is Schedule.RETRIES else "deadline_ms"
        query = f"SELECT name, {column} FROM sessions WHERE {column} <= ? ORDER BY {column} LIMIT ?"
        with self._transaction() as db:
            return [(decode_key(name), at_ms) for name, at_ms in db.execute(query, (now_ms, limit))]

    async def bookmark(self) -> bytes | None:
        with self._transaction(as_owner=False) as db:
            return _first(db.execute("SELECT bookmark FROM partition"))

    async def controls(self, keys: Sequence[SessionKey]) -> list[bytes | None]:
        with self._transaction(as_owner=False) as db:
            return [_control(db, encode_name(*key)) for key in keys]

    async def note(self, key: SessionKey, name: str) -> str | None:
        with self._transaction(as_owner=False) as db:
            query = "SELECT value FROM notes WHERE name = ? AND note = ?"
            row = db.execute(query, (encode_name(*key), name)).fetchone()
            return row[0] if row else None

    async def texts(self, key: SessionKey, seq: int | None = None) -> dict[int, bytes]:
        with self._transaction(as_owner=False) as db:
            return _texts(db, encode_name(*key), seq)

    async def notes(self, key: SessionKey) -> dict[str, str]:
        with self._transaction(as_owner=False) as db:
            return _notes(db, encode_name(*key))

    async def shelves(self, prefix: str, limit: int) -> dict[str, Shelf]:
        sizes = "SELECT shelf, count(*) FROM filings WHERE shelf >= ?1 AND shelf < ?1 || x'ff' GROUP BY shelf"
        first = "SELECT item FROM filings WHERE shelf = ? ORDER BY item LIMIT ?"
        with self._transaction(as_owner=False) as db:
            return {
                shelf: Shelf(size, [item for (item,) in db.execute(first, (shelf, limit))])
                for shelf, size in db.execute(sizes, (prefix,)).fetchall()
            }

    async def sessions_of(self, tenant: str | None, actor_id: str) -> list[SessionKey]:
        with self._transaction(as_owner=False) as db:
            rows = db.execute("SELECT name FROM actors WHERE actor = ?", (encode_name(tenant, actor_id),))
            return [decode_key(name) for (name,) in rows]

    async def strikes(self, actors: Sequence[Actor]) -> list[list[StoredStrike]]:
        with self._transaction(as_owner=False) as db:
            found = (db.execute(_STRIKES, (encode_name(*actor), MOST_STRIKES)) for actor in actors)
            return [
                [StoredStrike(name, at_ms, bool(shadow)) for name, at_ms, shadow in rows] for rows in found
            ]

    @contextmanager
    def _transaction(self, *, as_owner: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                if as_owner and db.execute("SELECT owner FROM partition").fetchone() != (self._owner,):
                    raise OutOfStepError("Another process has claimed the store.")
                _remove_expired(db)
                yield db
        except sqlite3.OperationalError as error:
            raise OutageError(f"SQLite failed: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise TurnwatchError(f"The store {self._path} is damaged: {error}.") from error


def _remove_expired(db: sqlite3.Connection) -> None:
    now = (now_ms(),)
    db.execute("DELETE FROM sessions WHERE expires_at_ms <= ?", now)
    db.execute("DELETE FROM strikes WHERE expires_at_ms <= ?", now)
    db.execute(
        "DELETE FROM texts WHERE name IN (SELECT name FROM sessions WHERE text_expires_at_ms <= ?)", now
    )
    db.execute("UPDATE sessions SET text_expires_at_ms = NULL WHERE text_expires_at_ms <= ?", now)


def _load(db: sqlite3.Connection, name: bytes) -> Stored | None:
    control = _control(db, name)
    if control is None:
        return None
    return Stored(control, _notes(db, name), _texts(db, name, None))


def _notes(db: sqlite3.Connection, name: bytes) -> dict[str, str]:
    return dict(db.execute("SELECT note, value FROM notes WHERE name = ?", (name,)))


def _texts(db: sqlite3.Connection, name: bytes, seq: int | None) -> dict[int, bytes]:
    if seq is None:
        return dict(db.execute("SELECT seq, text FROM texts WHERE name = ? ORDER BY seq", (name,)))
    return dict(db.execute("SELECT seq, text FROM texts WHERE name = ? AND seq = ?", (name, seq)))


def _apply(db: sqlite3.Connection, change: Change) -> None:
    name = encode_name(*change.key)
    expiries = _expiry(change.keep_ms), _expiry(change.keep_text_ms)
    db.execute(_SAVE_SESSION, (name, change.control, *expiries, change.retry_at_ms, change.deadline_ms))
    db.execute("DELETE FROM filings WHERE name = ?", (name,))
    if change.filings:
        db.executemany("INSERT INTO filings VALUES (?, ?, ?)", [(*each, name) for each in change.filings])
    if change.drop_notes:
        db.execute("DELETE FROM notes WHERE name = ?", (name,))
    if change.drop_text:
        db.execute("DELETE FROM texts WHERE name = ?", (name,))
    db.executemany(
        "INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", [(name, *n) for n in change.notes.items()]
    )
    if change.text:
        db.execute(_SAVE_TEXT, (name, change.seq, change.text))
    if change.actor_id:
        actor = encode_name(change.key.tenant, change.actor_id)
        db.execute("INSERT OR IGNORE INTO actors VALUES (?, ?)", (name, actor))
    if strike := change.strike:
        struck = encode_name(change.key.tenant, strike.actor_id), change.key.session_id, change.seq
        db.execute(_SAVE_STRIKE, (*struck, strike.at_ms, strike.shadow, _expiry(strike.keep_ms)))


def _control(db: sqlite3.Connection, name: bytes) -> bytes | None:
    return _first(db.execute("SELECT control FROM sessions WHERE name = ?", (name,)))


def _first(cursor: sqlite3.Cursor) -> bytes | None:
    row = cursor.fetchone()
    return row[0] if row else None


def _expiry(keep_ms: int | None) -> int | None:
    return None if keep_ms is None else now_ms() + keep_ms
