"""How many calls a model can take at once, and how fast the operator lets them start."""

import math

from stream_app.judge.llm.clock import Clock
from stream_app.model.events import SessionKey

FIRST_LIMIT = 16
_BURST_S = 1.0


class AdaptiveLimit:
    """Grows while replies are prompt, and halves on a 429 or when they near the deadline.

    Strain is the share of its spare time that a call used: 0 at the fastest latency seen, 1 at the
    deadline. So a model that is always slow is not mistaken for one with a queue.
    """

    def __init__(self, ceiling: int, deadline_s: float, clock: Clock) -> None:
        self._ceiling = ceiling
        self._deadline_s = deadline_s
        self._clock = clock
        self.reset()

    def reset(self) -> None:
        self._limit = float(min(FIRST_LIMIT, self._ceiling))
        self._fastest_s = self._deadline_s
        self._strain = 0.0
        self._halved_at = self._last_answered_start = -math.inf
        self._last_strained: SessionKey | None = None

    @property
    def calls(self) -> int:
        return int(self._limit)

    def answered(self, session: SessionKey, started_at: float, in_flight: int) -> None:
        latency_s = self._clock.time() - started_at
        self._fastest_s = min(self._fastest_s, latency_s)
        strain = (latency_s - self._fastest_s) / max(self._deadline_s - self._fastest_s, 1e-9)
        self._last_answered_start = max(self._last_answered_start, started_at)
        if strain <= 0.5 or self._is_another(session):
            self._observe(started_at, strain)
        if strain < 0.25 and in_flight * 2 >= self.calls:
            # Fourfold each round trip at first. Once a limit has proved too high, an eighth.
            step = 0.125 if self._halved_at > -math.inf else 3 if strain < 0.125 else 1
            self._limit = min(self._limit + step, self._ceiling)

    def timed_out(self, session: SessionKey, started_at: float, backlog: bool) -> None:
        if not self._is_another(session):
            return
        self._observe(started_at, 1.0)
        # No later call got past it, so it most likely stood in the server's own queue.
        if backlog and self._last_answered_start <= started_at:
            self._halve(started_at)
            self._limit = max(1.0, self._limit - 1)

    def pushed_back(self, session: SessionKey, started_at: float) -> bool:
        """Notes a 429. False if this session had the last trouble too, and may be its only cause."""
        if shared := self._is_another(session):
            self._halve(started_at)
        return shared

    def _observe(self, started_at: float, strain: float) -> None:
        """Averages over half a round of calls, so that a few slow ones do not halve the limit."""
        self._strain += (strain - self._strain) / max(8, self._limit / 2)
        if strain > 0.5 and self._strain > 0.5:
            self._halve(started_at)

    def _is_another(self, session: SessionKey) -> bool:
        last, self._last_strained = self._last_strained, session
        return last not in (None, session)

    def _halve(self, started_at: float) -> None:
        # Calls that started under the old limit say nothing about the new one.
        if started_at >= self._halved_at:
            self._limit = max(1.0, self._limit / 2)
            self._halved_at = self._clock.time()


class RateLimit:
    """Spending may run ahead, and then the next call waits. So a call of any size gets its turn."""

    def __init__(self, per_minute: float | None, clock: Clock) -> None:
        self._unit_s = 60 / per_minute if per_minute else 0.0
        self._clock = clock
        self.free_at = -math.inf

    def spend(self, units: float) -> None:
        if self._unit_s:
            self.free_at = max(self.free_at, self._clock.time() - _BURST_S) + units * self._unit_s
