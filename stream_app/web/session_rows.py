"""Sessions as the rows of a list."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from stream_app.core.shadow import in_shadow
from stream_app.core.standing import standing
from stream_app.model.actions import Action
from stream_app.model.clock import as_datetime
from stream_app.model.events import SessionKey
from stream_app.model.reviews import ReviewKind
from stream_app.model.state import SessionState
from stream_app.pipeline.hub import read_states
from stream_app.web.auth import Caller, Role
from stream_app.web.service import Service


@dataclass(frozen=True)
class SessionRow:
    """`action` and the verdict's fields are null while the caller could be asked to label it as a sample."""

    tenant: str | None
    session_id: str
    actor_id: str | None
    updated_at: datetime
    turns: int
    open_reviews: int
    shadow: bool
    action: Action | None
    score: float | None
    harm_category: str | None


def is_blind(caller: Caller, state: SessionState) -> bool:
    """Whoever saw the scores of a sample would be labelling the judge's opinion."""
    labels = not caller.roles.isdisjoint((Role.REVIEWER, Role.ADMIN))
    return labels and any(review.kind is ReviewKind.SAMPLE for review in state.reviews)


async def actor_sessions(service: Service, tenant: str | None, actor_id: str) -> list[SessionKey]:
    stores = service.hub.backend.stores
    return list(chain(*await asyncio.gather(*(store.sessions_of(tenant, actor_id) for store in stores))))


async def session_rows(service: Service, caller: Caller, keys: Iterable[SessionKey]) -> list[SessionRow]:
    """Of those that are still stored, the latest first."""
    rows = []
    for key, state in (await read_states(service.hub.backend, keys)).items():
        policy, blind = service.policy_for(key), is_blind(caller, state)
        verdict = None if blind else state.verdict
        row = SessionRow(
            *key,
            actor_id=state.actor_id,
            updated_at=as_datetime(state.updated_at_ms),
            turns=state.turn_count,
            open_reviews=sum(review.is_open for review in state.reviews),
            shadow=in_shadow(state, policy),
            action=None if blind else standing(state, policy).action,
            score=verdict.score if verdict else None,
            harm_category=verdict.harm_category if verdict else None,
        )
        rows.append(row)
    return sorted(rows, key=lambda row: row.updated_at, reverse=True)
