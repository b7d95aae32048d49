"""The last 24 hours of the audit, followed as it grows, and the questions that can be put to it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from stream_app.analysis.comparison import Comparison, Replayed
from stream_app.analysis.decisions import Recorded, decode_line
from stream_app.analysis.reading import AuditReader, Scope, Source
from stream_app.analysis.survey import SessionRow, Survey
from stream_app.audit.keys import Keyring
from stream_app.audit.recorded import Reach, RecordedPartition
from stream_app.model.actions import Action
from stream_app.model.clock import now_ms
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import Prices
from stream_app.model.policy import Policy
from stream_app.web.desk.figures import Figures, figures_of
from stream_app.web.desk.kept import HourlyVitals, Sample, Samples, day_start_ms

_SEARCHED_SESSIONS = 100_000
_RECENT_MS = 10_000
_REPLAYED_AT_ONCE = 200  # decisions, between which other questions are answered
_CHANGES_LISTED = 50


@dataclass(frozen=True)
class Found:
    rows: list[SessionRow]
    is_complete: bool


@dataclass(frozen=True)
class Trial:
    replayed: Replayed
    share: float
    sessions: int
    is_complete: bool


class Day:
    def __init__(self, source: Source, keyring: Keyring, prices: Prices) -> None:
        self._source, self._prices, self._start_ms = source, prices, day_start_ms()
        self._audit = AuditReader(self._watched, keyring, Scope(since_ms=self._start_ms))
        self._vitals, self._samples, self._survey = HourlyVitals(), Samples(), Survey(self._audit)
        self._is_behind: dict[int, bool] = {}  # by partition
        self._replaying = asyncio.Lock()

    async def follow(self) -> None:
        await self._audit.follow(self)

    def take(self, run: list[Recorded]) -> None:
        if (start_ms := day_start_ms()) > self._start_ms:
            self._start_ms = start_ms
            self._vitals.drop_before(start_ms)
            self._samples.drop_before(start_ms)
        run = [each for each in run if each.decision.state.updated_at_ms >= start_ms]
        for kept in (self._vitals, self._samples, self._survey):
            kept.take(run)
        rows = self._survey.rows
        if len(rows) > _SEARCHED_SESSIONS * 1.1:
            self._survey.rows = dict(islice(rows.items(), len(rows) - _SEARCHED_SESSIONS, None))

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """What it keeps has bounds of its own."""

    async def figures(self, tenant: str | None) -> Figures:
        vitals = self._vitals.of(tenant, self._start_ms)
        damaged = self._audit.damaged if tenant is None else None
        return figures_of(vitals, self._start_ms, self._prices, damaged, self._is_complete)

    async def search(self, tenant: str | None, words: str, action: Action | None, limit: int) -> Found:
        """Those whose id or actor holds `words`, the last to start first."""
        words = words.casefold()
        matching = (
            row
            for key, row in reversed(self._survey.rows.items())
            if tenant in (None, key.tenant) and action in (None, row.action)
            if words in key.session_id.casefold() or words in (row.actor_id or "").casefold()
        )
        return Found(list(islice(matching, limit)), self._is_complete)

    async def replay(self, tenant: str | None, candidate: Policy) -> Trial:
        async with self._replaying:
            sample, is_complete = self._samples.by_scope.get(tenant, Sample()), self._is_complete
            share, sessions = sample.share, len(sample.sessions)
            decisions = [each for session in sample.sessions.values() for each in session]
            for each in decisions:
                each.counts = each.decision.state.updated_at_ms >= self._start_ms
            comparison = Comparison(self._audit, candidate)
            for start in range(0, len(decisions), _REPLAYED_AT_ONCE):
                comparison.take(decisions[start : start + _REPLAYED_AT_ONCE])
                await asyncio.sleep(0)
            return Trial(comparison.result(_CHANGES_LISTED), share, sessions, is_complete)

    @property
    def _is_complete(self) -> bool:
        return bool(self._is_behind) and not any(self._is_behind.values())

    async def _watched(self, reach: Reach) -> AsyncIterator[RecordedPartition]:
        async for partition in self._source(reach):
            self._is_behind.setdefault(partition.number, True)
            yield replace(partition, audit=partial(self._lines, partition)) if reach.follow else partition

    async def _lines(self, partition: RecordedPartition) -> AsyncIterator[list[tuple[int, bytes]]]:
        async for lines in partition.audit():
            yield lines
            self._is_behind[partition.number] = _ends_long_ago(lines)
            await asyncio.sleep(0)


def _ends_long_ago(lines: list[tuple[int, bytes]]) -> bool:
    for _, data in reversed(lines):
        with suppress(ValueError, RecursionError):  # the reader counts it as damaged
            if decision := decode_line(data).decision:
                return decision.state.updated_at_ms < now_ms() - _RECENT_MS
    return False
