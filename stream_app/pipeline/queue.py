"""The review queue, across partitions.

Each open review is filed on a shelf for its queue, kind and priority, once among every tenant's and once
among its own tenant's. A filter picks whole shelves, so a page costs the same however little matches.
"""

import asyncio
import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import orjson

from stream_app.model.events import SessionKey
from stream_app.model.reviews import Priority, Review, ReviewKind
from stream_app.model.state import SessionState
from stream_app.pipeline.hub import Backend, read_states, whole
from stream_app.store.port import Shelf, Store

_RANK_DIGITS = 16


class Group(NamedTuple):
    queue: str
    kind: ReviewKind
    priority: Priority


class Waiting(NamedTuple):
    key: SessionKey
    review: Review
    state: SessionState


def filings(key: SessionKey, state: SessionState) -> tuple[tuple[str, str], ...]:
    """For the store. The items of any shelves sort into the queue's order."""
    return tuple(
        (
            f"{_scope(tenant)}{review.queue} {review.kind} {review.priority}",
            f"{review.rank:0{_RANK_DIGITS}}{orjson.dumps((key.session_id, review.seq, key.tenant)).decode()}",
        )
        for review in state.reviews
        if review.is_open
        for tenant in dict.fromkeys((None, key.tenant))
    )


async def count_reviews(stores: Sequence[Store], tenant: str | None = None) -> Counter[Group]:
    """With no tenant, those of every tenant."""
    counts: Counter[Group] = Counter()
    for group, shelf in await _shelves(stores, tenant, 0):
        counts[group] += shelf.size
    return counts


async def open_reviews(
    backend: Backend, tenant: str | None, wanted: Callable[[Group], bool], offset: int, limit: int
) -> tuple[list[Waiting], int]:
    """One page, the most pressing first, and how many match in all."""
    end = offset + limit
    shelves = [shelf for group, shelf in await _shelves(backend.stores, tenant, end) if wanted(group)]
    items = islice(heapq.merge(*(shelf.first for shelf in shelves)), offset, end)
    named = [orjson.loads(item[_RANK_DIGITS:]) for item in items]
    page = [(SessionKey(owner, session_id), seq) for session_id, seq, owner in named]
    states = await read_states(backend, [key for key, _ in page])
    found = [
        Waiting(key, review, state)
        for key, seq in page
        if (state := states.get(key))
        for review in state.reviews
        # It can have closed or moved between the two reads.
        if review.seq == seq and review.is_open and wanted(Group(review.queue, review.kind, review.priority))
    ]
    return found, sum(shelf.size for shelf in shelves)


def _scope(tenant: str | None) -> str:
    return f"{orjson.dumps(tenant).decode()} "


async def _shelves(stores: Sequence[Store], tenant: str | None, limit: int) -> list[tuple[Group, Shelf]]:
    scope = _scope(tenant)

    async def read(store: Store) -> dict[str, Shelf]:
        return await (await whole(store)).shelves(scope, limit)

    found = []
    for shelves in await asyncio.gather(*map(read, stores)):
        for name, shelf in shelves.items():
            queue, kind, priority = name.removeprefix(scope).split()
            found.append((Group(queue, ReviewKind(kind), Priority(priority)), shelf))
    return found
