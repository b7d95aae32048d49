"""Stops asking a model that fails for everyone.

It counts distinct sessions, and any verdict clears the count, so no single session can open it.
While it is open, one question every few seconds goes through as a probe, and a verdict closes it.
"""

import math
from collections.abc import Callable

import structlog

from stream_app.judge.llm.clock import Clock
from stream_app.judge.llm.failures import INVALID_CAUSES, JudgeError
from stream_app.model.events import SessionKey
from stream_app.model.verdict import Cause

PROBE_INTERVAL_S = 2.0

log = structlog.get_logger()


class Breaker:
    def __init__(self, model: str, sessions: int, clock: Clock, on_open: Callable[[], None]) -> None:
        self._model = model
        self._sessions = sessions
        self._clock = clock
        self._on_open = on_open
        self._failed: set[SessionKey] = set()
        self._unserved: set[SessionKey] = set()
        self._told_to_wait: SessionKey | None = None
        self._opened_at: float | None = None
        self._probe_at = -math.inf
        self._prober: SessionKey | None = None
        self._prober_again_at = -math.inf

    @property
    def is_open(self) -> bool:
        return self._opened_at is not None

    def wait_s(self) -> float:
        """How long until a question can go through."""
        return max(0.0, self._probe_at - self._clock.time()) if self.is_open else 0.0

    def admit(self, session: SessionKey) -> bool:
        if not self.is_open:
            return True
        now = self._clock.time()
        if now < self._probe_at:
            return False
        if session != self._prober:
            self._probe_at = now + PROBE_INTERVAL_S
        # A session that probes twice in a row leaves the probe free for others, so it cannot hog it.
        elif now < self._prober_again_at:
            return False
        self._prober, self._prober_again_at = session, now + PROBE_INTERVAL_S
        return True

    def succeeded(self, started_at: float) -> None:
        if self._opened_at is not None:
            if started_at < self._opened_at:
                return  # it says nothing about the model as it is now
            log.info("judge_breaker_closed", judge=self._model, open_s=round(started_at - self._opened_at))
        self._opened_at = self._told_to_wait = self._prober = None
        self._failed.clear()
        self._unserved.clear()

    def failed(self, session: SessionKey, failure: JudgeError) -> None:
        if failure.cause is Cause.CONTENT_FILTER:
            return
        # Retry-After holds for everyone once a second session hears it. One alone may have earned it.
        shared_wait_s = 0.0
        if failure.retry_after_s:
            if self._told_to_wait not in (None, session):
                shared_wait_s = failure.retry_after_s
            self._told_to_wait = session

        now = self._clock.time()
        if self.is_open:
            self._probe_at = max(self._probe_at, now + shared_wait_s)
            return
        self._failed.add(session)
        if failure.cause not in INVALID_CAUSES:
            self._unserved.add(session)
        if shared_wait_s or len(self._failed) >= self._sessions or len(self._unserved) >= self._sessions // 2:
            self._opened_at, self._probe_at = now, now + (shared_wait_s or PROBE_INTERVAL_S)
            log.error("judge_breaker_opened", judge=self._model, cause=failure.cause.value)
            self._on_open()
