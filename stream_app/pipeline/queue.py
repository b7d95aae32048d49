"""Reads the review queue across partitions."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from stream_app.model.events import SessionKey
from stream_app.model.reviews import Review
from stream_app.model.state import SessionState
from stream_app.pipeline.hub import Backend, whole
from stream_app.store.formats import read_control

_SESSIONS_AT_ONCE = 200


class Waiting(NamedTuple):
    key: SessionKey
    review: Review
    state: SessionState


async def open_reviews(
    backend: Backend, tenant: str | None, wanted: Callable[[Review], bool], limit: int
) -> list[Waiting]:
    """The most pressing first. With no tenant, those of every tenant."""
    index = [
        (rank, number, key)
        for number, store in enumerate(backend.stores)
        for key, rank in await (await whole(store)).open_reviews()
        if tenant in (None, key.tenant)
    ]
    index.sort(key=lambda entry: entry[0])
    found: list[Waiting] = []
    for start in range(0, len(index), _SESSIONS_AT_ONCE):
        # A session is indexed by its most pressing review, so no later one can come before this.
        if len(found) >= limit and found[limit - 1].review.rank < index[start][0]:
            break
        batch = sorted(index[start : start + _SESSIONS_AT_ONCE], key=lambda entry: entry[1])
        for number, entries in groupby(batch, key=lambda entry: entry[1]):
            keys = [key for _, _, key in entries]
            for key, control in zip(keys, await backend.stores[number].controls(keys), strict=True):
                state = read_control(control).state if control else SessionState()
                found += [
                    Waiting(key, each, state) for each in state.reviews if each.is_open and wanted(each)
                ]
        found.sort(key=lambda each: (each.review.rank, each.key.session_id, each.review.seq))
    return found[:limit]
