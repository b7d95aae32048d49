"""One partition in this process, over a folder."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from stream_app.audit.codec import Entry
from stream_app.model.clock import now_ms
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import EventKind
from stream_app.model.settings import Settings
from stream_app.pipeline.batcher import Batcher
from stream_app.pipeline.context import Context
from stream_app.pipeline.embedded.actor_order import ActorOrder
from stream_app.pipeline.embedded.expiry import expired_among, sessions_with_text
from stream_app.pipeline.embedded.inbox import Accepted, Inbox
from stream_app.pipeline.embedded.jsonl_log import JsonlLog
from stream_app.pipeline.inputs import Input, admit, control_record
from stream_app.pipeline.partition import Partition
from stream_app.pipeline.room import Room
from stream_app.store.port import OnAnnouncement, Store
from stream_app.store.sqlite import SqliteStore

STORE_FILE = "store.sqlite"
_INBOX_FILE = "inbox.sqlite"
_FORGET_AFTER_S = 0.2

_OnDone = Callable[[Entry | None], object]


class _Submitted(NamedTuple):
    value: bytes
    log_key: bytes | None = None
    on_done: _OnDone | None = None
    from_file: bool = False


class Mode(Enum):
    LIVE = auto()  # keeps its store and inbox in the folder, and runs the timers
    FRESH_RUN = auto()  # starts from empty state, and replaces the folder's topic files
    AMEND_RUN = auto()  # goes on from the topic files of an earlier run


class Engine:
    def __init__(
        self,
        folder: Path,
        mode: Mode,
        settings: Settings,
        context: Context,
        resources: ExitStack,
        on_action: OnAnnouncement | None = None,
    ) -> None:
        live = mode is Mode.LIVE
        if mode is Mode.FRESH_RUN and (folder / STORE_FILE).exists():
            raise TurnwatchError(f"{folder} holds a live engine's data. Choose another folder.")
        self._log = log = JsonlLog(folder, self._accept_timer, durable=live, afresh=mode is Mode.FRESH_RUN)
        resources.callback(log.close)
        for name in (STORE_FILE, _INBOX_FILE) if live else ():
            (folder / name).touch(mode=0o600)
        self.store: Store = resources.enter_context(
            closing(SqliteStore(folder / STORE_FILE if live else None, on_action))
        )
        self._inbox = resources.enter_context(closing(Inbox(folder / _INBOX_FILE))) if live else None
        self.inbox_writes = Batcher(self._write_inbox)
        self._finished: list[int] = []  # and still in the inbox
        self._numbers = itertools.count(1)
        self._unfinished: set[int] = set()
        self._keyring = context.keyring
        self._room = Room.for_inputs(settings)
        self.partition = Partition(log, self.store, context, runs_timers=live)
        self._hand_over = self.partition.submit
        variants = context.live.current.policy.variants.values()
        if mode is Mode.FRESH_RUN and any(each.policy.strikes.tighten_by for each in variants):
            self._hand_over = ActorOrder(self.partition.submit).submit
        for accepted in self._inbox.take_unfinished() if self._inbox else ():
            self._start(accepted, _Submitted(accepted.value))

    async def submit(
        self,
        value: bytes,
        log_key: bytes | None = None,
        on_done: _OnDone | None = None,
        *,
        from_file: bool = False,
    ) -> None:
        """Waits for room. Once this returns, a live engine will decide the input even if it is killed."""
        await self._room.has_space.wait()
        submitted = _Submitted(value, log_key, on_done, from_file)
        if self._inbox:
            await self.inbox_writes.submit(submitted, len(value))
        else:
            self._start(Accepted(next(self._numbers), value, now_ms()), submitted)

    @property
    def backlog(self) -> int:
        return len(self._unfinished)

    async def drain(self) -> None:
        await self._room.is_empty.wait()

    async def catch_up(self) -> None:
        """Unlike `drain`, it does not wait for inputs that come later."""
        earlier = set(self._unfinished)
        while not earlier.isdisjoint(self._unfinished):
            await asyncio.sleep(0.02)

    async def erase_expired_text(self) -> None:
        """Nobody can ask for it once the store has forgotten its session. The audit shows an erasure."""
        if expired := await expired_among(await sessions_with_text(self._log), self.store):
            await self.drain()  # an input left over from the last run can bring a session back
            for key in await expired_among(expired, self.store):
                await self.submit(control_record(EventKind.ERASE, key, "expired", self._keyring).value)

    def _accept_timer(self, value: bytes) -> None:
        self.inbox_writes.submit(_Submitted(value))

    async def _write_inbox(self, writes: list[_Submitted | None]) -> list[None]:
        new, finished, self._finished = [each for each in writes if each], self._finished, []
        if self._inbox and (new or finished):
            accepted = await asyncio.to_thread(
                self._inbox.write, [each.value for each in new], finished, now_ms()
            )
            for pair in zip(accepted, new, strict=True):
                self._start(*pair)
        return [None] * len(writes)

    def _start(self, accepted: Accepted, submitted: _Submitted) -> None:
        number, value, sent_at_ms = accepted
        _, log_key, on_done, from_file = submitted

        def done(entry: Entry | None) -> None:
            if self._inbox:
                if not self._finished:  # usually the next input's write gets there first
                    asyncio.get_running_loop().call_later(_FORGET_AFTER_S, self.inbox_writes.submit, None)
                self._finished.append(number)
            self._unfinished.remove(number)
            self._room.leave(len(value))
            if on_done:
                on_done(entry)

        parsed = admit(value, log_key, self._keyring)
        item = Input(parsed, value, f"0-{number}-{sent_at_ms}", sent_at_ms, from_file, done)
        self._unfinished.add(number)
        self._room.enter(len(value))
        self._hand_over(item)


@asynccontextmanager
async def open_engine(
    folder: Path, mode: Mode, settings: Settings, context: Context, on_action: OnAnnouncement | None = None
) -> AsyncIterator[Engine]:
    """Leaving the block decides all that was submitted, and closes the audit with a checkpoint."""
    with ExitStack() as resources:
        engine = Engine(folder, mode, settings, context, resources, on_action)
        try:
            async with asyncio.TaskGroup() as tasks:
                serving = tasks.create_task(engine.partition.serve())
                accepting = tasks.create_task(engine.inbox_writes.run())
                await engine.partition.opened.wait()
                if mode is Mode.LIVE:
                    await engine.erase_expired_text()
                yield engine
                await engine.drain()
                await engine.partition.close()
                serving.cancel()
                await engine.inbox_writes.submit(None)
                accepting.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
