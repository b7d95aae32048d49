"""Runs calls to one model under its deadline, its slots and its breaker."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stream_app.judge.llm.breaker import Breaker
from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.failures import JudgeError, TooLongError
from stream_app.judge.llm.slots import Slots
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.verdict import Cause

T = TypeVar("T")

_DEFAULT_REST_S = 1.0
_ROUNDS = 5  # of waiting for a crowded server, after which a call's failure stands


class Guard:
    def __init__(self, model: str, settings: JudgeSettings, clock: Clock) -> None:
        self.slots = Slots(settings, clock)
        self.breaker = Breaker(model, settings.breaker_sessions, clock, self.slots.turn_away)
        self._clock = clock
        self._deadline_s = settings.deadline_s
        self._patience_s = 2 * settings.deadline_s
        self._answered_at = -math.inf
        self._answered_slowly_at = -math.inf

    async def run(self, session: SessionKey, tokens: int, call: Callable[[], Awaitable[T]], probe: bool) -> T:
        """A call that failed only because we sent too many at once waits, and goes again."""
        again_in_s: float | None = None
        first_failed_at = math.inf
        attempts = 0
        while True:
            if self.breaker.is_open:
                admitted = probe and not attempts and self.slots.acquire_for_probe(tokens)
            else:
                admitted = await self.slots.acquire(tokens, again_in_s)
            if not admitted:
                raise JudgeError(Cause.BREAKER_OPEN, self.breaker.wait_s())
            attempts += 1
            started_at = self._clock.time()
            try:
                result = await self._within_deadline(call)
            except TooLongError:
                raise
            except JudgeError as failure:
                first_failed_at = min(first_failed_at, self._clock.time())
                if failure.cause is Cause.RATE_LIMITED:
                    again_in_s = self._after_429(session, failure, started_at, first_failed_at, attempts)
                elif failure.cause is Cause.DEADLINE:
                    again_in_s = self._after_deadline(session, started_at, attempts)
                else:
                    again_in_s = None
                if again_in_s is None or self.breaker.is_open:
                    raise self.count(session, failure) from None
            else:
                self._after_verdict(session, started_at)
                return result
            finally:
                self.slots.release()

    def count(self, session: SessionKey, failure: JudgeError) -> JudgeError:
        """Tells the breaker. Once it is open a bad reply is the model's fault, not the session's."""
        self.breaker.failed(session, failure)
        if self.breaker.is_open and failure.cause in (Cause.BAD_REPLY, Cause.REFUSAL):
            return JudgeError(Cause.BREAKER_OPEN, self.breaker.wait_s())
        return failure

    async def _within_deadline(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(None) as deadline:
                timer = self._clock.call_later(self._deadline_s, lambda: deadline.reschedule(0))
                try:
                    return await call()
                finally:
                    timer.cancel()
        except TimeoutError:
            raise JudgeError(Cause.DEADLINE) from None

    def _after_verdict(self, session: SessionKey, started_at: float) -> None:
        self._answered_at = now = self._clock.time()
        if now - started_at > self._deadline_s / 4:
            self._answered_slowly_at = now
        was_open = self.breaker.is_open
        self.breaker.succeeded(started_at)
        if was_open and not self.breaker.is_open:
            self.slots.limit.reset()  # the sessions that waited out the outage come back gradually
        self.slots.limit.answered(session, started_at, self.slots.in_flight + self.slots.waiting)

    def _after_429(
        self,
        session: SessionKey,
        failure: JudgeError,
        started_at: float,
        first_failed_at: float,
        attempts: int,
    ) -> float | None:
        now = self._clock.time()
        rest_s = failure.retry_after_s or _DEFAULT_REST_S
        shared = self.slots.limit.pushed_back(session, started_at)
        serving = attempts == 1 or now - self._answered_at < self._patience_s
        patient = now - first_failed_at < self._patience_s * _ROUNDS
        if not (self._is_crowded() and serving and patient and rest_s <= self._patience_s):
            return None
        if shared:
            self.slots.pause(rest_s)
        return rest_s

    def _after_deadline(self, session: SessionKey, started_at: float, attempts: int) -> float | None:
        self.slots.limit.timed_out(session, started_at, backlog=self.slots.waiting > 0)
        has_a_queue = self._answered_slowly_at > started_at - self._patience_s
        return 0.0 if self._is_crowded() and has_a_queue and attempts <= _ROUNDS else None

    def _is_crowded(self) -> bool:
        return self.slots.in_flight > 1 or self.slots.waiting > 0
