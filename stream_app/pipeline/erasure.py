"""Erases text: a signed event for each session, once all that was sent before it has been decided."""

import asyncio
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from stream_app.audit.keys import Keyring
from stream_app.model.events import EventKind, SessionKey
from stream_app.pipeline.hub import Hub
from stream_app.pipeline.inputs import control_record

_SESSIONS_AT_ONCE = 200


@dataclass
class Erased:
    erased: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    queued: list[str] = field(default_factory=list)
    caught_up: bool = False  # if not, text that was sent earlier can still arrive, so ask again


async def erase_text(
    hub: Hub,
    keyring: Keyring,
    tenant: str | None,
    session_ids: Iterable[str],
    actor_id: str | None,
    wait_s: float,
) -> Erased:
    outcome, event_id = Erased(), f"erase-{uuid.uuid4().hex}"
    with suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            await hub.backend.catch_up()
            for store in hub.backend.stores:
                while await store.bookmark() is None:  # it is being rebuilt
                    await asyncio.sleep(0.25)
            outcome.caught_up = True

    wanted = set(session_ids)
    if actor_id:
        for store in hub.backend.stores:
            wanted.update(key.session_id for key in await store.sessions_of(tenant, actor_id))

    async def erase(key: SessionKey) -> list[str]:
        """Returns the list that the session belongs in."""
        if outcome.caught_up and await hub.state(key) is None:
            return outcome.unknown
        value = control_record(EventKind.ERASE, key, event_id, keyring).value
        heard = await hub.decide(key, event_id, value, wait_s if outcome.caught_up else 0)
        return outcome.erased if heard else outcome.queued

    names = sorted(wanted)
    for start in range(0, len(names), _SESSIONS_AT_ONCE):
        batch = names[start : start + _SESSIONS_AT_ONCE]
        places = await asyncio.gather(*(erase(SessionKey(tenant, name)) for name in batch))
        for name, place in zip(batch, places, strict=True):
            place.append(name)
    return outcome
