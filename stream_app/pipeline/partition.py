"""Runs one partition: a lane for each session with waiting inputs, and one ledger under them all.

A term lasts from claiming the partition to the first failure of its store or log. Everything that was
loaded or decided in it then goes, and only the waiting inputs carry over to the next.
"""

import asyncio
from dataclasses import dataclass
from typing import NoReturn

import structlog

from stream_app.model.clock import now_ms
from stream_app.model.errors import OutageError, OutOfStepError
from stream_app.model.events import Event, SessionKey
from stream_app.model.state import SessionState
from stream_app.pipeline.batcher import Batcher
from stream_app.pipeline.context import Context
from stream_app.pipeline.decide import StrikeReads, Work, decide
from stream_app.pipeline.inputs import Input
from stream_app.pipeline.lane import Lane
from stream_app.pipeline.ledger import Ledger
from stream_app.pipeline.log import Log
from stream_app.pipeline.sessions import Session
from stream_app.pipeline.sweeper import Sweeper
from stream_app.pipeline.tasks import Crew
from stream_app.store.port import Store, Stored

logger = structlog.get_logger()

# Longer than a heartbeat, so a worker that was replaced hears of it before it claims the partition back.
_PAUSE_BETWEEN_TERMS_S = 1.5


@dataclass(frozen=True)
class _Term:
    crew: Crew
    ledger: Ledger
    sweeper: Sweeper
    loads: Batcher[SessionKey, Stored | None]
    commits: Batcher[Work, None]
    strikes: StrikeReads
    cache_owner: object


class Partition:
    def __init__(self, log: Log, store: Store, context: Context, *, runs_timers: bool = True) -> None:
        self._log, self._store, self._context = log, store, context
        self._runs_timers = runs_timers
        self._lanes: dict[SessionKey | None, Lane] = {}
        self._term: _Term | None = None
        self.opened = asyncio.Event()

    def submit(self, item: Input) -> None:
        key = item.parsed.key
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = Lane(self._context.settings)
            if self._term:
                self._term.crew.start(self._work_through(self._term, key, lane))
        lane.add(item)

    async def serve_through_outages(self) -> NoReturn:
        while True:
            try:
                await self.serve()
            except (OutageError, OutOfStepError) as error:
                logger.warning("partition_interrupted", partition=self._log.partition, cause=str(error))
            await asyncio.sleep(_PAUSE_BETWEEN_TERMS_S)

    async def serve(self) -> NoReturn:
        """Runs one term, and raises what ended it."""
        ledger = await Ledger.open(self._log, self._store, self._context)
        sweeper = Sweeper(self._log, self._store, self._context)
        batchers = Batcher(self._load), Batcher(ledger.commit), Batcher(self._store.strikes)
        term = _Term(Crew(), ledger, sweeper, *batchers, object())
        try:
            term.crew.start(term.loads.run())
            term.crew.start(term.commits.run())
            term.crew.start(term.strikes.run())
            term.crew.start(ledger.keep_checkpointing())
            if self._runs_timers:
                term.crew.start(sweeper.run())
            for key, lane in self._lanes.items():
                term.crew.start(self._work_through(term, key, lane))
            self._term = term
            self.opened.set()
            logger.debug("partition_opened", partition=self._log.partition)
            await term.crew.until_failure()
        finally:
            self._term = None
            self.opened.clear()
            await term.crew.end()

    async def close(self) -> None:
        """Ends the audit with a checkpoint. Nothing is committed after it, so cancel `serve` next."""
        if self._term:
            await self._term.ledger.close()

    async def _work_through(self, term: _Term, key: SessionKey | None, lane: Lane) -> None:
        session = await self._session(term, key) if key else None
        in_use, size_bytes = self._context.cache.in_use, session.size_bytes if session else 0
        in_use.enter(size_bytes)
        try:
            await self._decide_all(term, session, lane)
        finally:
            in_use.leave(size_bytes)
        del self._lanes[key]
        if session and session.link:
            self._context.cache.put(session, term.cache_owner)

    async def _decide_all(self, term: _Term, session: Session | None, lane: Lane) -> None:
        while lane.waiting:
            needs_judge = session is not None and (session.state.shadow or not session.state.terminated)
            run, flooding = lane.next_run(needs_judge=needs_judge)
            work = Work()
            entries = [
                await decide(session, item, work, self._context, term.strikes, flooding=flooding)
                for item in run
            ]
            if work.entries or work.dead_letters:
                await term.commits.submit(work, sum(2000 + len(item.value) for item in run))
            for item, entry in zip(run, entries, strict=True):
                lane.finish_first()
                if isinstance(item.parsed, Event):
                    term.sweeper.decided(item.parsed)
                item.done(entry)

    async def _load(self, keys: list[SessionKey]) -> list[Stored | None]:
        await asyncio.sleep(0)  # so that the sessions of the last load have been counted
        await self._context.cache.in_use.has_space.wait()
        return await self._store.load(keys)

    async def _session(self, term: _Term, key: SessionKey) -> Session:
        if cached := self._context.cache.take(key, term.cache_owner):
            left_ms = self._context.retention.text_left_ms(cached.state, now_ms())
            if left_ms is None or left_ms > 0:
                return cached
        if stored := await term.loads.submit(key):
            return Session.from_store(key, stored)
        return Session(key, SessionState.starting_after(term.ledger.seq_floor()))
