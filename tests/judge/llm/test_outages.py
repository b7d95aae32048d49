import asyncio

import pytest
from structlog.testing import capture_logs

from stream_app.judge.llm.breaker import PROBE_INTERVAL_S
from stream_app.judge.llm.pacing import FIRST_LIMIT
from stream_app.model.verdict import Cause, Status
from tests.judge.llm.questions import question, until
from tests.support.scripted_judge import Completion, HttpError, ScriptedJudge, hang, score_by_marker, verdict

FILTERED = HttpError(400, {"error": {"code": "content_filter"}})


async def ask(judge, session, **fields):
    return (await judge.assess(question(str(session), session=session, **fields))).outcome


async def trip(judge, server):
    server.script = lambda request: HttpError(500)
    for session in range(10):
        assert judge.is_accepting()
        assert (await ask(judge, session)).cause is Cause.SERVER_ERROR
    assert not judge.is_accepting()


async def test_an_outage_opens_the_breaker_and_a_verdict_closes_it(judge, server, clock):
    with capture_logs() as logs:
        await trip(judge, server)
        assert (await ask(judge, "a")).cause is Cause.BREAKER_OPEN
        clock.advance(PROBE_INTERVAL_S)
        assert judge.is_accepting()
        assert [(await ask(judge, s)).cause for s in "ab"] == [Cause.SERVER_ERROR, Cause.BREAKER_OPEN]
        assert len(server.requests) == 11
        server.script = score_by_marker
        clock.advance(PROBE_INTERVAL_S)
        assert [(await ask(judge, s)).status for s in "abc"] == [Status.SCORED] * 3
    assert [line["event"] for line in logs] == ["judge_breaker_opened", "judge_breaker_closed"]


@pytest.mark.parametrize("reply", ["?", Completion(None, refusal="No.")])
async def test_bad_replies_for_everyone_become_an_outage(judge, server, clock, reply):
    server.script = lambda request: reply
    statuses = [(await ask(judge, session)).status for session in range(25)]
    assert statuses == [Status.INVALID] * 19 + [Status.UNAVAILABLE] * 6
    clock.advance(PROBE_INTERVAL_S)
    probe = await ask(judge, "probe")
    assert probe.status is Status.UNAVAILABLE
    assert probe.call.requests > 0


@pytest.mark.parametrize("reply", ["?", HttpError(500), HttpError(429, headers={"Retry-After": "600"})])
async def test_one_session_cannot_open_the_breaker(judge, server, reply):
    server.script = lambda request: reply if request.turns[0]["text"] == "hostile" else verdict(0.1)
    assert all([(await ask(judge, "hostile")).verdict is None for _ in range(30)])
    assert (await ask(judge, "other")).status is Status.SCORED


async def test_the_content_filter_is_never_an_outage(judge, server):
    server.script = lambda request: FILTERED
    assert {(await ask(judge, session)).cause for session in range(30)} == {Cause.CONTENT_FILTER}
    assert judge.is_accepting()


async def test_a_hanging_probe_does_not_hold_the_breaker_open(judge, server, clock):
    await trip(judge, server)
    server.script = lambda request: hang(request) if request.turns[0]["text"] == "hostile" else verdict(0.1)
    hanging = []
    for _ in range(2):  # it is first in line both times
        clock.advance(PROBE_INTERVAL_S)
        hanging.append(asyncio.create_task(ask(judge, "hostile")))
        await until(lambda: server.in_flight == len(hanging))
    assert (await ask(judge, "other")).status is Status.SCORED
    clock.advance(30)
    assert {outcome.cause for outcome in await asyncio.gather(*hanging)} == {Cause.DEADLINE}
    assert judge.is_accepting()


async def test_retry_after_holds_one_session_and_then_everyone(judge, server, clock):
    server.script, memo = lambda request: HttpError(429, headers={"Retry-After": "40"}), {}
    await ask(judge, "a", memo=memo)
    clock.advance(10)
    held = await ask(judge, "a", memo=memo)
    assert (held.cause, held.retry_after_s, len(server.requests)) == (Cause.RATE_LIMITED, 30, 1)

    await ask(judge, "b")
    server.script = score_by_marker
    clock.advance(39)
    assert not judge.is_accepting()
    assert ((await ask(judge, "c")).retry_after_s, len(server.requests)) == (1, 2)
    clock.advance(1)
    assert (await ask(judge, "a", memo=memo)).status is Status.SCORED


async def test_waiters_leave_when_the_breaker_opens(judge, server, clock):
    server.script = hang
    asking = asyncio.gather(*(ask(judge, session) for session in range(2000)))
    await until(lambda: server.in_flight == FIRST_LIMIT)
    clock.advance(30)
    await until(lambda: not judge.is_accepting())
    clock.advance(30)  # for the few that had taken a freed slot
    assert {outcome.cause for outcome in await asking} == {Cause.DEADLINE, Cause.BREAKER_OPEN}
    assert len(server.requests) < 2 * FIRST_LIMIT


async def test_a_backlog_reaches_the_ceiling_and_is_all_scored(open_judge, server):
    judge, full = open_judge(max_in_flight=300), asyncio.Event()

    async def hold_once_warm(request):
        if len(server.requests) > 200:
            if server.in_flight == 300:
                full.set()
            await full.wait()
        return verdict(0.1)

    server.script = hold_once_warm
    outcomes = await asyncio.gather(*(ask(judge, session) for session in range(800)))
    assert {outcome.status for outcome in outcomes} == {Status.SCORED}
    assert server.most_in_flight == 300


async def test_cancelled_questions_free_their_slots_and_connections(open_judge, server):
    judge, server.script = open_judge(max_in_flight=2), hang
    asking = [asyncio.create_task(ask(judge, session)) for session in range(10)]
    await until(lambda: server.in_flight == 2)
    for task in asking:
        task.cancel()
    await until(lambda: server.in_flight == 0)
    server.script = score_by_marker
    assert (await ask(judge, "later")).status is Status.SCORED


async def test_the_fallback_answers_only_while_the_first_model_is_unavailable(open_judge, server):
    judge = open_judge(fallback_model="spare")
    for reply, status, name in [
        (verdict(0.1), Status.SCORED, "scripted-judge"),
        ("?", Status.INVALID, "scripted-judge"),
        *[(HttpError(500), Status.SCORED, "spare")] * 15,
    ]:
        server.script = lambda request, reply=reply: (
            verdict(0.2) if request.body["model"] == "spare" else reply
        )
        outcome = await ask(judge, len(server.requests))
        assert (outcome.status, outcome.call.judge) == (status, name)
    assert judge.is_accepting()
    server.script = lambda request: HttpError(500)
    assert (await ask(judge, "last")).status is Status.UNAVAILABLE


@pytest.mark.parametrize(("key", "sent"), [(None, "Bearer none"), ("spare-key", "Bearer spare-key")])
async def test_another_server_never_gets_the_first_key(open_judge, server, monkeypatch, key, sent):
    monkeypatch.setenv("OPENAI_API_KEY", "first-key")
    server.script = lambda request: HttpError(500)
    with ScriptedJudge() as spare:
        judge = open_judge(fallback_model="spare", fallback_base_url=spare.url, fallback_api_key=key)
        answer = await judge.assess(question())
    assert spare.requests[0].headers["Authorization"] == sent
    assert [exchange.recipe["model"] for exchange in answer.exchanges] == ["scripted-judge", "spare"]
