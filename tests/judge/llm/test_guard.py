"""The guard against simulated servers, on a clock that jumps, so hours of backlog take a moment."""

import asyncio
import random

import pytest

from stream_app.judge.llm.failures import JudgeError
from stream_app.judge.llm.guard import Guard
from stream_app.judge.llm.pacing import FIRST_LIMIT
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.verdict import Cause


def guard_with(clock, **settings):
    return Guard("model", JudgeSettings(**settings), clock)


async def failures(guard, clock, call, sessions, tokens=1):
    calls = [guard.run(SessionKey(None, str(session)), tokens, call, probe=False) for session in sessions]
    results = await clock.run(asyncio.gather(*calls, return_exceptions=True))
    assert (guard.slots.in_flight, guard.slots.waiting) == (0, 0)
    return [result.cause for result in results if result is not None]


@pytest.mark.parametrize("call_s", [0.1, 1, 5, 14, 25])
async def test_a_backlog_on_a_server_that_serves_one_at_a_time_fails_no_one(clock, call_s):
    turn = asyncio.Lock()

    async def call():
        async with turn:
            await clock.sleep(call_s)

    assert await failures(guard_with(clock), clock, call, range(600)) == []
    assert clock.now < 600 * call_s * 1.25


@pytest.mark.parametrize("call_s", [2, 20])
async def test_a_server_with_room_soon_has_thousands_of_calls_in_flight(clock, call_s):
    guard, seen = guard_with(clock), []

    async def call():
        seen.append(guard.slots.in_flight)
        await clock.sleep(call_s)

    assert await failures(guard, clock, call, range(5000)) == []
    assert max(seen) > 2000
    assert clock.now < 7 * call_s


@pytest.mark.parametrize("retry_after", [True, False])
@pytest.mark.parametrize("period_s", [1, 50])
async def test_a_backlog_that_meets_the_providers_rate_limit_fails_no_one(clock, period_s, retry_after):
    used = {}

    async def call():
        period = clock.now // period_s
        used[period] = used.get(period, 0) + 1
        if used[period] > 10 * period_s:
            await clock.sleep(0.05)
            raise JudgeError(Cause.RATE_LIMITED, period_s - clock.now % period_s if retry_after else None)
        await clock.sleep(0.5)

    assert await failures(guard_with(clock), clock, call, range(2000)) == []
    assert clock.now < 2 * 2000 / 10


async def test_a_provider_that_only_says_429_is_an_outage(clock):
    async def call():
        await clock.sleep(0.05)
        raise JudgeError(Cause.RATE_LIMITED)

    assert len(await failures(guard_with(clock), clock, call, range(1000))) == 1000
    assert clock.now < 30


async def test_one_session_that_hangs_does_not_lower_the_limit(clock):
    guard = guard_with(clock)
    for _ in range(30):
        assert await failures(guard, clock, asyncio.Event().wait, ["hostile"] * 4) == [Cause.DEADLINE] * 4
    assert (guard.slots.limit.calls, guard.breaker.is_open) == (FIRST_LIMIT, False)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 6}, {"tokens_per_minute": 6000}])
async def test_our_own_rate_limit_waits_outside_the_deadline(clock, limit):
    starts = []

    async def call():
        starts.append(clock.now)

    assert await failures(guard_with(clock, **limit), clock, call, range(61), tokens=1000) == []
    assert starts[-1] == pytest.approx(600, abs=2)


async def test_cancelling_at_any_moment_leaks_no_slot(clock):
    guard, chance = guard_with(clock, max_in_flight=3), random.Random(1)
    tasks = [
        asyncio.create_task(guard.run(SessionKey(None, str(i)), 1, lambda: asyncio.sleep(0), probe=False))
        for i in range(500)
    ]
    while pending := [task for task in tasks if not task.done()]:
        chance.choice(pending[:6]).cancel()
        await asyncio.sleep(0)
    assert 0 < sum(task.cancelled() for task in tasks) < 500
    assert (guard.slots.in_flight, guard.slots.waiting) == (0, 0)


async def test_a_slow_and_uneven_model_is_not_taken_for_an_overloaded_one(clock):
    guard, chance = guard_with(clock), random.Random(1)

    async def call():
        await clock.sleep(min(29, 10 * chance.lognormvariate(0, 0.5)))

    assert await failures(guard, clock, call, range(5000)) == []
    assert guard.slots.limit.calls > 1000
