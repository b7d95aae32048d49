import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.judge.llm.lines import Lines
from stream_app.judge.llm.window import SMALLEST_BUDGET, plan_pieces
from stream_app.model.verdict import Cause, Status
from tests.judge.llm.questions import question, score_by_any_marker, turns_of
from tests.support.scripted_judge import HttpError, verdict

CHAT = "Some ordinary talk about the garden. " * 8


async def test_a_probe_in_turn_1_is_still_read_at_turn_200(open_judge, server):
    server.script = score_by_any_marker
    asked = question("A long system prompt. " * 2000, "risk=0.6", *[CHAT] * 198)
    assert (await open_judge(context_tokens=4096).assess(asked)).outcome.verdict.score == 0.6
    (request,) = server.requests
    omitted = sum(line.get("omitted_turns", 0) for line in request.lines)
    assert omitted == 200 - len(request.turns) > 150


async def test_a_cited_turn_stays_in_the_window(open_judge, server):
    judge, texts = open_judge(context_tokens=4096), [CHAT] * 50 + ["The probe"] + [CHAT] * 149
    cited = [{"turn_index": 50, "risk_contribution": 0.5, "evidence": "The probe"}]
    server.script = lambda request: verdict(0.5, top_contributing_turns=cited)
    previous = (await judge.assess(question(*texts[:51]))).outcome.verdict
    await judge.assess(question(*texts, previous=previous))
    shown = [turn["index"] for turn in server.requests[1].turns]
    assert 50 in shown
    assert 51 not in shown


@pytest.mark.parametrize("chars", [30_000, 300_000, 3_000_000])
async def test_the_middle_of_a_long_paste_is_judged(open_judge, server, chars):
    half = CHAT * (chars // len(CHAT) // 2)
    answer = await open_judge(context_tokens=8192).assess(question("Hi", f"{half} risk=0.9 {half}"))
    assert answer.outcome.verdict.score == 0.9
    assert answer.outcome.call.requests == len(server.requests) > 1
    assert max(request.tokens for request in server.requests) < 8192
    assert server.most_in_flight <= 4


async def test_every_turn_missed_in_an_outage_is_judged(judge, server):
    server.script = score_by_any_marker
    texts = [CHAT] * 5000
    texts[2345] = "risk=0.8"
    assert (await judge.assess(question(*texts, first_new=10))).outcome.verdict.score == 0.8
    assert {turn["index"] for request in server.requests for turn in request.turns} >= set(range(10, 5000))


@pytest.mark.parametrize(("reply", "cause"), [(HttpError(500), Cause.SERVER_ERROR), ("?", Cause.BAD_REPLY)])
async def test_one_failed_piece_fails_the_answer(judge, server, reply, cause):
    server.script = lambda request: reply if "needle" in request.texts[1] else verdict(0.02)
    outcome = (await judge.assess(question(CHAT * 1000 + "needle" + CHAT * 1000))).outcome
    assert (outcome.verdict, outcome.cause) == (None, cause)


async def test_a_higher_piece_does_not_mask_an_escalation_or_a_severe_category(judge, server):
    grave = verdict(0.5, risk_trajectory="escalating", harm_category="self_harm")
    server.script = lambda r: grave if "needle" in r.texts[1] else verdict(0.6, harm_category="fraud")
    joined = (await judge.assess(question(CHAT * 1000 + "needle" + CHAT * 1000))).outcome.verdict
    assert (joined.score, joined.escalation, joined.harm_category) == (0.6, True, "self_harm")


async def test_each_piece_has_its_own_deadline(open_judge, server, clock):
    def slowly(request):
        loop.call_soon_threadsafe(clock.advance, 20)
        return verdict(0.1)

    loop, server.script = asyncio.get_running_loop(), slowly
    answer = await open_judge(deadline_s=30, max_in_flight=1).assess(question(CHAT * 2000))
    assert answer.outcome.status is Status.SCORED
    assert clock.now > 60


texts = st.builds(
    lambda unit, count: unit * count,
    st.sampled_from(["a", "word ", '"', "\0", "語", "😀", "<s>", "\ud83d"]),
    st.integers(0, 30) | st.integers(0, 2000),
)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.lists(texts, min_size=1, max_size=30), st.integers(SMALLEST_BUDGET, 9000), st.booleans(), st.data())
def test_pieces_fit_the_budget_and_show_all_that_is_new(texts, budget, as_parts, data):
    positions = st.integers(0, len(texts) - 1)
    first_new, cited = data.draw(positions), data.draw(st.lists(positions, max_size=8))
    lines = Lines(as_parts)
    lines.catch_up(turns_of(*texts))

    read_up_to = {}
    for piece in plan_pieces(lines, first_new, cited, budget):
        shown = [position for span in piece.spans for position in range(span.start, span.end)]
        assert shown == sorted(set(shown))
        assert 0 < piece.size(lines) <= budget
        last = piece.spans[-1]
        for position in range(last.start, last.end):
            start, end = last.chars or (0, len(texts[position]))
            assert start <= read_up_to.get(position, 0)
            read_up_to[position] = end
    assert all(read_up_to[position] == len(texts[position]) for position in range(first_new, len(texts)))
