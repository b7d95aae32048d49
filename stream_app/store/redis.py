"""The production store. state/README.md gives the key layout."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from importlib import resources
from typing import Any, NoReturn

import orjson
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError, ResponseError

from stream_app.model.errors import OutageError, OutOfStepError, TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.settings import Settings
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

_SCRIPT = resources.files(__package__).joinpath("partition.lua").read_text("utf-8")
_STRIKES_SCRIPT = resources.files(__package__).joinpath("strikes.lua").read_text("utf-8")
_TIMEOUT_S = 10
_PING_AFTER_S = 3


@asynccontextmanager
async def _translated_errors() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            yield
    except TimeoutError:
        raise OutageError(f"Redis (TURNWATCH_REDIS_URL) did not answer in {_TIMEOUT_S} s.") from None
    except (RedisError, OSError) as error:
        if isinstance(error, ResponseError) and "OUTOFSTEP" in str(error):
            raise OutOfStepError("Redis lost data, or another worker claimed the partition.") from None
        raise OutageError(f"Redis (TURNWATCH_REDIS_URL) failed: {error}") from None


async def connect_redis(settings: Settings) -> Redis:
    if settings.redis_url is None:
        raise TurnwatchError("TURNWATCH_REDIS_URL is not set. `make services` starts a local Redis.")
    try:
        # The default pool raises when it runs out of connections. This one waits, and neither retries.
        # Its own timeout would cost a task for each command, and can swallow a cancel.
        url = settings.redis_url.get_secret_value()
        pool = BlockingConnectionPool.from_url(url, protocol=2, socket_timeout=None)
    except ValueError:
        raise TurnwatchError("Bad setting. TURNWATCH_REDIS_URL is not a valid Redis URL.") from None
    client = Redis.from_pool(pool)
    try:
        async with _translated_errors():
            await client.ping()
    except OutageError:
        await client.aclose()
        raise
    except TypeError:  # redis-py passes the URL's options on unchecked
        raise TurnwatchError(
            "Bad setting. TURNWATCH_REDIS_URL has an unknown option. For TLS, use rediss://."
        ) from None
    return client


async def refuse_eviction(client: Redis) -> None:
    """An evicted session looks like a new one, so eviction would lift restrictions unnoticed."""
    async with _translated_errors():
        try:
            memory = await client.info("memory")
        except ResponseError:  # an ACL hides it
            return
    policy = memory.get("maxmemory_policy", "noeviction")
    if memory.get("maxmemory") and policy != "noeviction":
        raise TurnwatchError(
            f"Redis evicts keys (maxmemory-policy is {policy}), which would make it forget restrictions. "
            "Set maxmemory-policy to noeviction."
        )


def _channel(prefix: str) -> bytes:
    return f"{prefix}:actions".encode()


async def follow_announcements(
    client: Redis, prefix: str, on_announcement: OnAnnouncement, subscribed: asyncio.Event
) -> NoReturn:
    """Raises OutageError when the connection is lost. Announcements are missed until the next call."""
    try:
        async with client.pubsub() as channel:
            async with _translated_errors():
                await channel.subscribe(_channel(prefix))
            heard_at = time.monotonic()
            while True:
                if message := await channel.get_message(timeout=_PING_AFTER_S):
                    heard_at = time.monotonic()
                    subscribed.set()
                    if message["type"] == "message":
                        on_announcement(*message["data"].partition(b"\n")[::2])
                elif time.monotonic() - heard_at > _TIMEOUT_S:
                    raise OutageError("Redis (TURNWATCH_REDIS_URL) has stopped answering.")
                else:
                    await channel.ping()
    except (RedisError, OSError) as error:
        raise OutageError(f"Redis (TURNWATCH_REDIS_URL) failed: {error}") from None
    finally:
        subscribed.clear()


class RedisStore:
    def __init__(self, client: Redis, prefix: str, partition: int) -> None:
        self._client = client
        self._script = client.register_script(_SCRIPT)
        self._stem = f"{prefix}:{{{prefix}.{partition}}}:".encode()
        self._shared_keys = [
            self._stem + name for name in (b"meta", b"pending", b"timers", b"deadlines", b"reviews", b"filed")
        ]
        self._strikes_script = client.register_script(_STRIKES_SCRIPT)
        # One slot for all actors, so that one command reads a whole batch's strikes.
        self._strikes_stem = f"{prefix}:{{{prefix}.strikes}}:".encode()
        self._channel = _channel(prefix)
        self._owner = ""
        self._writes = 0

    async def claim(self) -> Claim:
        self._owner, self._writes = uuid.uuid4().hex, 0
        bookmark, pending = await self._run("claim")
        return Claim(bookmark or None, pending or None)

    async def load(self, keys: Sequence[SessionKey]) -> list[Stored | None]:
        redis_keys = [each for key in keys for each in self._session_keys(encode_name(*key))]
        return [
            _stored(*reply) if reply else None
            for reply in await self._run("load", LOAD_BYTES, keys=redis_keys)
        ]

    async def reserve(self, pending: bytes) -> None:
        self._writes = await self._run("reserve", pending)

    async def apply(self, changes: Sequence[Change], *, clear_pending: bool) -> None:
        # First: once the control record is written, no restore would apply the change again.
        await self._apply_strikes(changes)
        keys: list[bytes] = []
        rows = []
        for change in changes:
            name = encode_name(*change.key)
            keys += self._session_keys(name)
            if change.actor_id:
                keys.append(self._actor_key(change.key.tenant, change.actor_id))
            rows.append(
                (
                    name.decode(),
                    str(change.seq),
                    change.control.decode(),
                    change.notes,
                    change.text.decode(),
                    change.drop_text,
                    change.drop_notes,
                    _digits(change.keep_ms),
                    _digits(change.keep_text_ms),
                    _digits(change.retry_at_ms),
                    _digits(change.deadline_ms),
                    ["\n".join(filing) for filing in change.filings],
                    bool(change.actor_id),
                    change.announcement.decode(),
                )
            )
        self._writes = await self._run(
            "apply", orjson.dumps(rows), int(clear_pending), self._channel, keys=keys
        )

    async def restore_text(self, changes: Sequence[TextChange]) -> None:
        keys = [self._session_keys(encode_name(*change.key))[2] for change in changes]
        rows = [(str(seq), text.decode(), _digits(keep_ms)) for _, seq, text, keep_ms in changes]
        self._writes = await self._run("text", orjson.dumps(rows), keys=keys)

    async def set_bookmark(self, bookmark: bytes) -> None:
        self._writes = await self._run("bookmark", bookmark)

    async def due(self, schedule: Schedule, now_ms: int, limit: int) -> list[tuple[SessionKey, int]]:
        return _scored(await self._run("due", now_ms, limit, keys=[self._stem + schedule.encode()]))

    async def bookmark(self) -> bytes | None:
        found: bytes | None = await self._command("HGET", self._stem + b"meta", "bookmark")
        return found

    async def controls(self, keys: Sequence[SessionKey]) -> list[bytes | None]:
        control_keys = [self._session_keys(encode_name(*key))[0] for key in keys]
        return list(await self._command("MGET", *control_keys)) if keys else []

    async def note(self, key: SessionKey, name: str) -> str | None:
        found: bytes | None = await self._command("HGET", self._session_keys(encode_name(*key))[1], name)
        return None if found is None else found.decode()

    async def texts(self, key: SessionKey, seq: int | None = None) -> dict[int, bytes]:
        text_key = self._session_keys(encode_name(*key))[2]
        if seq is None:
            return _by_seq((await self._command("HGETALL", text_key)).items())
        page = await self._command("HGET", text_key, seq)
        return {seq: page} if page else {}

    async def notes(self, key: SessionKey) -> dict[str, str]:
        found = await self._command("HGETALL", self._session_keys(encode_name(*key))[1])
        return {name.decode(): value.decode() for name, value in found.items()}

    async def shelves(self, prefix: str, limit: int) -> dict[str, Shelf]:
        return {
            name.decode(): Shelf(size, [member[len(name) + 1 :].decode() for member in first])
            for name, size, first in await self._run("shelves", prefix.encode(), limit)
        }

    async def sessions_of(self, tenant: str | None, actor_id: str) -> list[SessionKey]:
        names = await self._command("SMEMBERS", self._actor_key(tenant, actor_id))
        return [decode_key(name) for name in names]

    async def strikes(self, actors: Sequence[Actor]) -> list[list[StoredStrike]]:
        keys = [self._strikes_stem + encode_name(*actor) for actor in actors]
        return [_strikes(data) if data else [] for data in await self._command("MGET", *keys)] if keys else []

    async def _apply_strikes(self, changes: Sequence[Change]) -> None:
        keys, rows = [], []
        for change in changes:
            if strike := change.strike:
                keys.append(self._strikes_stem + encode_name(change.key.tenant, strike.actor_id))
                entry = change.key.session_id, change.seq, strike.at_ms or 0, strike.shadow
                rows.append((entry, _digits(strike.keep_ms)))
        if rows:
            async with _translated_errors():
                await self._strikes_script(keys, [orjson.dumps(rows), MOST_STRIKES])

    def _session_keys(self, name: bytes) -> tuple[bytes, bytes, bytes]:
        return self._stem + b"control:" + name, self._stem + b"notes:" + name, self._stem + b"text:" + name

    def _actor_key(self, tenant: str | None, actor_id: str) -> bytes:
        return self._stem + b"actor:" + encode_name(tenant, actor_id)

    async def _run(self, operation: str, *arguments: bytes | int, keys: Sequence[bytes] = ()) -> Any:
        async with _translated_errors():
            return await self._script(
                [*self._shared_keys, *keys], [operation, self._owner, self._writes, *arguments]
            )

    async def _command(self, *words: str | bytes | int) -> Any:
        async with _translated_errors():
            return await self._client.execute_command(*words)  # type: ignore[no-untyped-call]


def _digits(number: int | None) -> str | None:
    """Lua would turn a number into a float, and print a long one with an exponent."""
    return None if number is None else str(number)


def _pairs(flat: list[bytes]) -> Iterable[tuple[bytes, bytes]]:
    return zip(flat[::2], flat[1::2], strict=True)


def _scored(flat: list[bytes]) -> list[tuple[SessionKey, int]]:
    return [(decode_key(name), int(float(score))) for name, score in _pairs(flat)]


def _strikes(data: bytes) -> list[StoredStrike]:
    return [StoredStrike(name, at_ms, shadow) for name, _, at_ms, shadow in orjson.loads(data) if at_ms]


def _by_seq(pages: Iterable[tuple[bytes, bytes]]) -> dict[int, bytes]:
    return dict(sorted((int(seq), page) for seq, page in pages))


def _stored(control: bytes, notes: list[bytes], texts: list[bytes]) -> Stored:
    decoded = {name.decode(): value.decode() for name, value in _pairs(notes)}
    return Stored(control, decoded, _by_seq(_pairs(texts)))
