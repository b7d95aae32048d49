"""The policy that is in force in this process, with the judge that reads its categories."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import structlog

from stream_app.judge.port import Judge
from stream_app.model.policy import Policy
from stream_app.pipeline.policy_history import PolicyHistory, PolicyRecord

logger = structlog.get_logger()

_LOOK_AGAIN_S = 0.2


@dataclass(frozen=True, eq=False)
class InForce:
    """One decision is made under one of these from start to end, whatever is applied meanwhile."""

    policy: Policy
    judge: Judge
    applied: PolicyRecord | None = None  # None for a file, or the defaults


def judged_by(policy: Policy) -> Policy:
    """The variant to open a judge with. It joins a long turn's pieces by `severe_category`."""
    return min((each.policy for each in policy.variants.values()), key=lambda p: p.thresholds.severe_category)


def _reading(policy: Policy) -> object:
    return policy.read_by_judge, judged_by(policy).thresholds.severe_category


class LivePolicy:
    def __init__(self, current: InForce) -> None:
        self.current = current
        self._users: Counter[Judge] = Counter()
        self._retiring: set[asyncio.Task[None]] = set()

    @contextmanager
    def judging(self) -> Iterator[Judge]:
        """The present judge, which stays open until the block ends."""
        judge = self.current.judge
        self._users[judge] += 1
        try:
            yield judge
        finally:
            self._users[judge] -= 1

    async def follow(self, history: PolicyHistory, open_judge: Callable[[Policy], Judge]) -> NoReturn:
        """Raises, with the policy unchanged, if the newest one cannot be used here."""

        def keep_up() -> None:
            if history.applied and history.applied != self.current.applied:
                self._switch(history.applied, open_judge)
            history.check_readable()

        history.on_complete = keep_up
        await history.log.follow(history)

    def _switch(self, applied: PolicyRecord, open_judge: Callable[[Policy], Judge]) -> None:
        before, policy = self.current, applied.load()
        judge = before.judge
        if _reading(policy) != _reading(before.policy):
            judge = open_judge(judged_by(policy))
            self._retiring.add(task := asyncio.create_task(self._retire(before.judge)))
            task.add_done_callback(self._retiring.discard)
        self.current = InForce(policy, judge, applied)
        self.announce()

    def announce(self) -> None:
        policy, applied = self.current.policy, self.current.applied
        source = {"author": applied.author, "applied_at": applied.at.isoformat()} if applied else {}
        logger.info("policy_in_force", version=policy.version, applied=bool(applied), **source)
        if notice := policy.shadow_notice:
            logger.warning("shadow_mode", detail=notice)

    async def close(self) -> None:
        await asyncio.gather(*self._retiring, self.current.judge.close())

    async def _retire(self, judge: Judge) -> None:
        while self._users[judge]:
            await asyncio.sleep(_LOOK_AGAIN_S)
        del self._users[judge]
        await judge.close()
