"""The last day, week or month of the audit, followed as it grows, and the questions that can be put to it."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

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
from stream_app.web.desk.kept import Days, Sample, Samples, SteppedVitals

_SEARCHED_SESSIONS = 100_000
_RECENT_MS = 10_000
_REPLAYED_AT_ONCE = 200  # decisions, between which other questions are answered
_CHANGES_LISTED = 50
_UNASKED_MS = 3_600_000  # after which a week or a month is no longer followed
_RECENCY = attrgetter("updated_ms")


@dataclass(frozen=True)
class Found:
    rows: list[SessionRow]
    is_complete: bool


@dataclass(frozen=True)
class Trial:
    since_ms: int
    replayed: Replayed
    share: float
    sessions: int
    is_complete: bool


class Period:
    def __init__(self, days: Days, source: Source, keyring: Keyring, prices: Prices) -> None:
        self._days, self._source, self._prices, self._steps = days, source, prices, days.steps()
        self._audit = AuditReader(self._watched, keyring, Scope(since_ms=self._steps.start))
        self._vitals, self._samples = SteppedVitals(self._steps.step), Samples()
        self._survey = Survey(self._audit)
        self._is_behind: dict[int, bool] = {}  # by partition
        self._replaying = asyncio.Lock()
        self.asked_at_ms = now_ms()
        self.is_spent = False  # the next question needs a fresh reading

    async def follow(self) -> None:
        """Until it is spent."""
        await self._audit.follow(self)

    def take(self, run: list[Recorded]) -> None:
        if (steps := self._days.steps()).start > self._steps.start:
            self._steps = steps
            self._vitals.drop_before(steps.start)
            self._samples.drop_before(steps.start)
            self.is_spent |= self._samples.are_sparse
        self.is_spent |= self._days is not Days.DAY and now_ms() > self.asked_at_ms + _UNASKED_MS
        self._samples.take(run, self._steps.start)
        run = [each for each in run if each.decision.state.updated_at_ms >= self._steps.start]
        self._vitals.take(run)
        self._survey.take(run)
        if len(rows := self._survey.rows) > _SEARCHED_SESSIONS * 1.1:
            latest = sorted(rows.values(), key=_RECENCY)[-_SEARCHED_SESSIONS:]
            self._survey.rows = {row.key: row for row in latest}

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """What it keeps has bounds of its own."""

    async def figures(self, tenant: str | None) -> Figures:
        vitals = self._vitals.of(tenant, self._steps)
        damaged = self._audit.damaged if tenant is None else None
        return figures_of(vitals, self._steps, self._prices, damaged, self._is_complete)

    async def search(self, tenant: str | None, words: str, action: Action | None, limit: int) -> Found:
        """The latest whose id or actor holds `words`. Partitions are read side by side, in no one order."""
        words, since_ms = words.casefold(), self._steps.start
        matching = (
            row
            for key, row in reversed(self._survey.rows.items())
            if row.updated_ms >= since_ms and tenant in (None, key.tenant) and action in (None, row.action)
            if words in key.session_id.casefold() or words in (row.actor_id or "").casefold()
        )
        return Found(heapq.nlargest(limit, matching, key=_RECENCY), self._is_complete)

    async def replay(self, tenant: str | None, candidate: Policy) -> Trial:
        async with self._replaying:
            sample, is_complete = self._samples.by_scope.get(tenant, Sample()), self._is_complete
            share, sessions, since_ms = sample.share, len(sample.sessions), self._steps.start
            decisions = [each for session in sample.sessions.values() for each in session]
            for each in decisions:
                each.counts = each.decision.state.updated_at_ms >= since_ms
            comparison = Comparison(self._audit, candidate)
            for start in range(0, len(decisions), _REPLAYED_AT_ONCE):
                comparison.take(decisions[start : start + _REPLAYED_AT_ONCE])
                await asyncio.sleep(0)
            return Trial(since_ms, comparison.result(_CHANGES_LISTED), share, sessions, is_complete)

    @property
    def _is_complete(self) -> bool:
        return bool(self._is_behind) and not any(self._is_behind.values())

    async def _watched(self, reach: Reach) -> AsyncIterator[RecordedPartition]:
        async for partition in self._source(reach):
            self._is_behind.setdefault(partition.number, True)
            yield replace(partition, audit=partial(self._lines, partition)) if reach.follow else partition

    async def _lines(self, partition: RecordedPartition) -> AsyncIterator[list[tuple[int, bytes]]]:
        async for lines in partition.audit():
            if self.is_spent:
                return
            yield lines
            self._is_behind[partition.number] = _ends_long_ago(lines)
            await asyncio.sleep(0)


def _ends_long_ago(lines: list[tuple[int, bytes]]) -> bool:
    for _, data in reversed(lines):
        with suppress(ValueError, RecursionError):  # the reader counts it as damaged
            if decision := decode_line(data).decision:
                return decision.state.updated_at_ms < now_ms() - _RECENT_MS
    return False
