import asyncio
import json

import pytest

from stream_app.model import limits
from stream_app.pipeline.queue import count_reviews
from stream_app.store.port import Schedule
from tests.cli.in_process import run_turnwatch
from tests.embedded.live import actions, files_holding, ladder, live_engine, run_live, send, shift_clock
from tests.support.commands import turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import HttpError, score_by_marker


def texts(request):
    return [shown["text"] for shown in request.turns]


@pytest.mark.parametrize(
    "failure", [HttpError(500), HttpError(429, headers={"Retry-After": "1"})], ids=["500", "429"]
)
async def test_case_15_a_timer_rescores_missed_turns_even_after_a_restart(folder, judge, failure):
    judge.script = lambda request: failure
    await run_live(folder, turn("calm", "One"), turn("calm", "Two"), turn("risky", "risk=0.9"))
    judge.script = score_by_marker

    def last_actions():
        return [ladder(folder, name)[-1] for name in ("calm", "risky")]

    assert last_actions() == ["restrict_tools"] * 2
    async with live_engine(folder) as engine:
        await asyncio.to_thread(wait_until, lambda: "restrict_tools" not in last_actions())
        assert (await count_reviews([engine.store])).total() == 1
        assert await engine.store.due(Schedule.RETRIES, 2**62, 9) == []
    assert last_actions() == ["continue", "human_review"]
    assert ["One", "Two"] in map(texts, judge.requests[-2:])


async def test_a_slow_session_holds_up_no_other(folder, judge):
    async def slow_until_the_other_is_done(request):
        while texts(request) == ["Slow"] and not other_is_done:
            await asyncio.sleep(0.01)
        return score_by_marker(request)

    judge.script, other_is_done = slow_until_the_other_is_done, []
    async with live_engine(folder) as engine:
        await engine.submit(json.dumps(turn("slow", "Slow")).encode())
        await engine.submit(json.dumps(turn("other")).encode(), on_done=other_is_done.append)
    assert ladder(folder, "slow") == ladder(folder, "other") == ["continue"]


async def test_a_flood_restricts_only_its_session_and_one_verdict_reads_all_of_it(folder, judge):
    flood = [f"Message {number}" for number in range(limits.FLOOD_BACKLOG + 20)]
    await run_live(folder, *(turn("flood", text) for text in flood), turn("other"))
    *unjudged, last = actions(folder)["flood"]
    assert {(action["action"], *action["reasons"]) for action in unjudged} == {("restrict_tools", "flood")}
    # On a slow machine the retry timer joins the queue, and the verdict comes with it instead.
    assert (last["action"], last["turn_index"]) == ("continue", len(flood) - 1)
    assert ladder(folder, "other") == ["continue"]
    assert sorted(map(texts, judge.requests), key=len) == [["hello"], flood]


@pytest.mark.parametrize("restart", [False, True])
async def test_text_expires_first_so_waiting_does_not_clean_a_session(folder, judge, monkeypatch, restart):
    async with live_engine(folder) as engine:
        await send(engine, turn("s", "Old words, risk=0.75"))
        shift_clock(monkeypatch, days=8)
        if not restart:
            await send(engine, turn("s", "Back again"))
    if restart:
        await run_live(folder, turn("s", "Back again"))
    assert ladder(folder, "s") == ["restrict_tools"] * 2
    assert texts(judge.requests[-1]) == ["Back again"]
    assert judge.requests[-1].previous["cumulative_risk_score"] == 0.75
    assert "store.sqlite" not in files_holding(folder, "Old words")


async def test_a_session_that_expired_starts_afresh_and_its_seq_still_rises(folder, monkeypatch):
    async with live_engine(folder) as engine:
        await send(engine, turn("s", "risk=0.75"))
        shift_clock(monkeypatch, days=31)
        await send(engine, turn("s"))
    assert ladder(folder, "s") == ["restrict_tools", "continue"]


def test_an_expired_sessions_text_leaves_every_file_and_is_erased_only_once(folder, monkeypatch):
    asyncio.run(run_live(folder, turn("idle", "Old words"), turn("refused", "Old words", "robot")))
    shift_clock(monkeypatch, days=20)
    asyncio.run(run_live(folder, turn("recent", "New words")))
    shift_clock(monkeypatch, days=31)
    asyncio.run(run_live(folder))
    assert not files_holding(folder, "Old words")
    assert "evidence.jsonl" in files_holding(folder, "New words")
    shift_clock(monkeypatch, days=100)
    asyncio.run(run_live(folder))
    assert [len(ladder(folder, name)) for name in ("idle", "refused", "recent")] == [2, 2, 2]


def test_the_audit_still_verifies_after_text_has_expired(folder, monkeypatch):
    asyncio.run(run_live(folder, turn("idle")))
    shift_clock(monkeypatch, days=31)
    asyncio.run(run_live(folder))
    run_turnwatch("audit", "verify", folder)


async def test_reviews_and_terminations_do_not_expire_and_keep_their_text(folder, judge, monkeypatch):
    await run_live(folder, turn("held", "Old words, risk=0.85"), turn("ended", "risk=0.99"))
    shift_clock(monkeypatch, days=4000)
    async with live_engine(folder) as engine:
        assert (await count_reviews([engine.store])).total() == 2
        await send(engine, turn("held", "Back again"), turn("ended"))
    assert (ladder(folder, "held"), ladder(folder, "ended")) == (["human_review"] * 2, ["terminate"] * 2)
    assert texts(judge.requests[-1]) == ["Old words, risk=0.85", "Back again"]
    assert "evidence.jsonl" in files_holding(folder, "Old words")
