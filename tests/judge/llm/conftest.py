import asyncio
import heapq
import itertools

import pytest

from stream_app.judge.llm import open_llm_judge
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import load_policy
from tests.support.scripted_judge import MODEL, ScriptedJudge


class Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class ManualClock:
    def __init__(self):
        self.now = 0.0
        self._timers = []
        self._order = itertools.count()

    def time(self):
        return self.now

    def call_later(self, delay, callback):
        timer = Timer(callback)
        heapq.heappush(self._timers, (self.now + delay, next(self._order), timer))
        return timer

    def advance(self, seconds):
        end = self.now + seconds
        while self._timers and self._timers[0][0] <= end:
            self.now, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                timer.callback()
        self.now = end

    async def sleep(self, seconds):
        woken = asyncio.Event()
        self.call_later(seconds, woken.set)
        await woken.wait()

    async def run(self, work):
        """Jumps from timer to timer until the work is done. For work that does no real I/O."""
        task = asyncio.ensure_future(work)
        while True:
            for _ in range(8):
                await asyncio.sleep(0)
            if task.done():
                return task.result()
            while self._timers and not self._timers[0][2].callback:
                heapq.heappop(self._timers)
            if self._timers:
                self.advance(max(0, self._timers[0][0] - self.now) + 1e-6)


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def server():
    with ScriptedJudge() as server:
        yield server


@pytest.fixture
async def open_judge(server, clock):
    opened = []

    def open_judge(**settings):
        settings = {"model": MODEL, "base_url": server.url, "api_key": "first-key"} | settings
        opened.append(open_llm_judge(JudgeSettings(**settings), load_policy(), clock))
        return opened[-1]

    yield open_judge
    for judge in opened:
        await judge.close()


@pytest.fixture
async def judge(open_judge):
    return open_judge()
