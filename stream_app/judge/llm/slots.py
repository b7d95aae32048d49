"""The one queue in which calls wait: for a free slot, for the rate limits, and out a Retry-After."""

import asyncio
import math
from collections import OrderedDict

from stream_app.judge.llm.clock import Clock, Timer
from stream_app.judge.llm.pacing import AdaptiveLimit, RateLimit
from stream_app.model.judge_settings import JudgeSettings


class Slots:
    def __init__(self, settings: JudgeSettings, clock: Clock) -> None:
        self.limit = AdaptiveLimit(settings.max_in_flight, settings.deadline_s, clock)
        self.in_flight = 0
        self._clock = clock
        self._requests = RateLimit(settings.requests_per_minute, clock)
        self._tokens = RateLimit(settings.tokens_per_minute, clock)
        self._paused_until = -math.inf
        self._queue: OrderedDict[asyncio.Future[bool], int] = OrderedDict()  # with each call's tokens
        self._resting: set[asyncio.Future[bool]] = set()
        self._timer: Timer | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._resting)

    async def acquire(self, tokens: int, again_in_s: float | None = None) -> bool:
        """False if the queue was turned away. A call that goes again rests, then goes to the front."""
        if again_in_s is None and not self._queue and self._has_room() and self._wait_s() <= 0:
            self._take(tokens)
            return True
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        rest = None
        if again_in_s is None:
            self._queue[waiter] = tokens
        elif again_in_s:
            self._resting.add(waiter)
            rest = self._clock.call_later(again_in_s, lambda: self._to_front(waiter, tokens))
        else:
            self._to_front(waiter, tokens)
        self._serve()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled() and waiter.result():
                self.release()
            raise
        finally:
            self._queue.pop(waiter, None)
            self._resting.discard(waiter)
            if rest:
                rest.cancel()

    def acquire_for_probe(self, tokens: int) -> bool:
        """A probe never queues: calls that hang from before the outage may hold every slot."""
        if allowed := self._wait_s() <= 0:
            self._take(tokens)
        return allowed

    def release(self) -> None:
        self.in_flight -= 1
        self._serve()

    def spend(self, requests: int, tokens: int) -> None:
        self._requests.spend(requests)
        self._tokens.spend(tokens)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, self._clock.time() + seconds)

    def turn_away(self) -> None:
        for waiter in (*self._queue, *self._resting):
            if not waiter.done():
                waiter.set_result(False)
        self._queue.clear()
        self._resting.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _has_room(self) -> bool:
        return self.in_flight < self.limit.calls

    def _wait_s(self) -> float:
        return max(self._paused_until, self._requests.free_at, self._tokens.free_at) - self._clock.time()

    def _take(self, tokens: int) -> None:
        self.in_flight += 1
        self.spend(1, tokens)

    def _to_front(self, waiter: asyncio.Future[bool], tokens: int) -> None:
        self._resting.discard(waiter)
        self._queue[waiter] = tokens
        self._queue.move_to_end(waiter, last=False)
        self._serve()

    def _serve(self) -> None:
        while self._queue and self._has_room() and not self._timer:
            if (wait_s := self._wait_s()) > 0:
                self._timer = self._clock.call_later(wait_s, self._wake)
                return
            waiter, tokens = self._queue.popitem(last=False)
            if not waiter.done():
                self._take(tokens)
                waiter.set_result(True)

    def _wake(self) -> None:
        self._timer = None
        self._serve()
