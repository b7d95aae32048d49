"""`turnwatch erase`. It publishes a signed event for each session, and waits for the decisions."""

import asyncio
import uuid
from contextlib import suppress
from pathlib import Path

import orjson

from stream_app.audit.keys import Keyring
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.process import open_context, run
from stream_app.cli.source import source_folder
from stream_app.cli.terminal import complain, counted, out, print_json
from stream_app.kafka.clients import follow_actions, open_sender
from stream_app.kafka.connection import Cluster
from stream_app.kafka.topics import existing_topics
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.outbound import Topic
from stream_app.model.settings import Settings, load_settings
from stream_app.pipeline.embedded.engine import STORE_FILE, Mode, open_engine
from stream_app.pipeline.inputs import control_record
from stream_app.pipeline.playback import Played
from stream_app.store.redis import RedisStore, connect_redis


class _Request:
    """The sessions to erase, and what became of each."""

    def __init__(self, session_ids: list[str], actor_id: str | None, tenant: str | None) -> None:
        self.actor_id, self.tenant = actor_id, tenant
        self.event_id = f"erase-{uuid.uuid4().hex}"
        self.unconfirmed = {SessionKey(tenant, session_id) for session_id in session_ids}
        self.erased: list[str] = []
        self.unknown: list[str] = []

    def records(self, keyring: Keyring) -> list[Played]:
        return [
            Played(key, control_record(EventKind.ERASE, key, self.event_id, keyring).value)
            for key in self.unconfirmed
        ]

    def settle(self, key: SessionKey, *, known: bool) -> None:
        if key in self.unconfirmed:
            self.unconfirmed.remove(key)
            (self.erased if known else self.unknown).append(key.session_id)


def erase(
    session_ids: list[str],
    actor_id: str | None,
    tenant: str | None,
    source: str | None,
    wait_s: float,
    as_json: bool,
) -> int:
    if not session_ids and not actor_id:
        raise TurnwatchError("Name the sessions to erase, or an actor with --actor.")
    settings = load_settings()
    request, folder = _Request(session_ids, actor_id, tenant), source_folder(source, settings)
    run(_in_folder(request, folder, settings) if folder else _on_kafka(request, wait_s, settings), settings)

    unconfirmed = sorted(key.session_id for key in request.unconfirmed)
    if as_json:
        print_json(
            {"erased": sorted(request.erased), "unknown": sorted(request.unknown), "queued": unconfirmed}
        )
    else:
        out.print(f"Erased the text of {counted(len(request.erased), 'session')}.")
    if request.unknown:
        complain(f"No such session: {', '.join(sorted(request.unknown))}. Does it need --tenant?")
    if unconfirmed:
        complain(
            f"No worker has yet erased {counted(len(unconfirmed), 'session')}. The request stays queued."
        )
    found_nothing = not (request.erased or request.unknown or unconfirmed)
    if found_nothing:
        complain("That actor has no sessions. Does it need --tenant?")
    return int(bool(request.unknown or unconfirmed or found_nothing))


async def _in_folder(request: _Request, folder: Path, settings: Settings) -> None:
    keyring = local_keyring(settings, generate=False)
    mode = Mode.LIVE if (folder / STORE_FILE).exists() else Mode.AMEND_RUN
    async with (
        open_context(settings, None, keyring, judges=mode is Mode.LIVE) as context,
        open_engine(folder, mode, settings, context) as engine,
    ):
        await engine.drain()
        if request.actor_id:
            request.unconfirmed.update(await engine.store.sessions_of(request.tenant, request.actor_id))
        keys = list(request.unconfirmed)
        for key, control in zip(keys, await engine.store.controls(keys), strict=True):
            if control is None:
                request.settle(key, known=False)
        for _, value in request.records(keyring):
            await engine.submit(value)
    for key in keys:
        request.settle(key, known=True)


async def _on_kafka(request: _Request, wait_s: float, settings: Settings) -> None:
    cluster, keyring = Cluster.of(settings), shared_keyring(settings)
    if request.actor_id:
        request.unconfirmed.update(await _sessions_of_actor(cluster, request.tenant, request.actor_id))
    if not request.unconfirmed:
        return
    # Even a session that the store lacks gets its event: its turns may still be waiting in the log.
    async with follow_actions(cluster, from_start=False) as actions, open_sender(cluster) as sender:
        await sender.send(request.records(keyring))
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                async for value in actions:
                    if request.event_id.encode() in value:
                        action = orjson.loads(value)
                        key = SessionKey(action["tenant"], action["session_id"])
                        request.settle(key, known=action["turn_index"] is not None)
                    if not request.unconfirmed:
                        return


async def _sessions_of_actor(cluster: Cluster, tenant: str | None, actor_id: str) -> list[SessionKey]:
    partitions = (await existing_topics(cluster)).get(Topic.AUDIT, 0)
    async with await connect_redis(cluster.settings) as redis:
        stores = [RedisStore(redis, cluster.settings.prefix, number) for number in range(partitions)]
        return [key for store in stores for key in await store.sessions_of(tenant, actor_id)]
