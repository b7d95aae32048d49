"""Guarded tools, against the real server."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from stream_app.client import (
    ApprovalPendingError,
    AsyncClient,
    Client,
    DeniedError,
    ResultWithheldError,
    guard,
)
from tests.client.wire import address, open_review
from tests.support.deployment import wait_until


@pytest.fixture
def start(session):
    """Calls a tool in the session, on another thread."""

    def call(tool, *args):
        with session.active("call-1"):
            return tool(*args)

    with ThreadPoolExecutor() as pool:
        yield lambda *args: pool.submit(call, *args)


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send_email(sent):
    @guard(wait_s=30)
    def send_email(to: list[str], fee: Decimal = Decimal("0.10")):
        sent.append((to, fee))
        return {"sent": len(to)}

    return send_email


def test_in_shadow_a_tool_runs_unapproved_and_the_action_says_what_would_be(server, send_email, sent):
    with Client(*address(server, "watched")) as client:
        session = client.session("s", user_role="agent")
        action = session.turn("user", "risk=0.99")
        with session.active():
            send_email(["a"])
    assert (action.allowed, action.raw["shadow"]["action"], len(sent)) == (True, "terminate", 1)


def test_what_was_approved_runs_once_and_is_reported(start, send_email, sent, reviewer):
    running = start(send_email, to := ["a"])
    review = reviewer.review(open_review(reviewer))
    assert (review["arguments"], review["call_id"], sent) == ({"to": ["a"], "fee": "0.10"}, "call-1", [])
    to.append("added while waiting")
    reviewer.decide(review["id"], "approve")
    assert (running.result(), sent) == ({"sent": 1}, [(["a"], Decimal("0.10"))])
    assert reviewer.ask("GET", "/v1/sessions/s")["turns"][-1]["text"] == '{"sent": 1}'


def test_it_runs_with_the_reviewers_arguments(start, send_email, sent, reviewer):
    running = start(send_email, ["a", "b"])
    reviewer.decide(open_review(reviewer), "modify", arguments={"to": ["é"], "fee": "0.05"})
    assert (running.result(), sent) == ({"sent": 1}, [(["é"], Decimal("0.05"))])


@pytest.mark.parametrize(
    "decision",
    [
        {"decision": "reject"},
        {"decision": "modify", "arguments": {"to": ["b"]}},
        {"decision": "modify", "arguments": {"to": "b", "fee": "0.10"}},
        {"decision": "modify", "arguments": {"to": ["factors=10,10,10,10,10"], "fee": "0.10"}},
    ],
)
def test_a_review_that_grants_nothing_usable_runs_nothing(decision, start, send_email, sent, reviewer):
    running = start(send_email, ["a"])
    reviewer.decide(open_review(reviewer), **decision)
    assert (type(running.exception()), sent) == (DeniedError, [])


def test_a_hold_voids_the_wait(start, send_email, sent, session, reviewer):
    running = start(send_email, ["a"])
    open_review(reviewer)
    session.turn("user", "risk=0.99")
    assert "void" in str(running.exception())
    assert start(send_email, ["a"]).exception().user_message == "This conversation has been closed."
    assert sent == []


def test_a_later_call_picks_up_the_review_that_it_gave_up_on(session, reviewer):
    echo = guard(name="send_email", wait_s=0)(lambda to: to)
    with session.active():
        with pytest.raises(ApprovalPendingError) as pending:
            echo("a")
        assert "waiting for a person" in pending.value.user_message
        reviewer.decide(pending.value.action.ruling.review_id, "modify", arguments={"to": "b"})
        assert echo("a") == "b"
        with pytest.raises(DeniedError, match="used"):
            echo("a")


def test_one_approval_runs_one_of_several_equal_calls(start, send_email, sent, reviewer):
    running = [start(send_email, ["a"]) for _ in range(4)]
    review_id = open_review(reviewer)
    wait_until(lambda: reviewer.ask("GET", "/v1/sessions/s")["seq"] == 4)
    reviewer.decide(review_id, "approve")
    assert (sum(isinstance(each.exception(), DeniedError) for each in running), len(sent)) == (3, 1)


async def test_one_tool_serves_many_sessions_at_once(server, tenant):
    @guard
    async def get_order(owner):
        await asyncio.sleep(0)
        return f"order of {owner}"

    async def serve(number):
        session = client.session(number)
        with session.active():
            await session.turn("user", "risk=0.99" if number % 2 else "Hi")
            return await get_order(number)

    async with AsyncClient(*address(server, tenant)) as client:
        outcomes = await asyncio.gather(*map(serve, range(10)), return_exceptions=True)
    assert outcomes[::2] == [f"order of {number}" for number in range(0, 10, 2)]
    assert [error.action.session_id for error in outcomes[1::2]] == list("13579")
    with pytest.raises(RuntimeError, match="active"):
        await get_order(0)


async def test_either_client_runs_either_kind_of_tool(server, tenant, session):
    @guard
    async def get_async():
        return "async"

    with session.active():
        assert await get_async() == "async"
    async with AsyncClient(*address(server, tenant)) as client:
        with client.session("s").active():
            assert await asyncio.to_thread(guard(name="get_plain")(lambda: "plain")) == "plain"


def test_the_role_and_the_data_classes_are_sent(client):
    with client.session("s", user_role="guest").active():
        with pytest.raises(DeniedError, match="role_not_allowed"):
            guard(name="send_payment")(lambda: pytest.fail("it ran"))()
        with pytest.raises(ApprovalPendingError) as pending:
            guard(name="get_card", data_classes=["pci"], wait_s=0)(lambda: None)()
    assert "data_class" in pending.value.action.reasons


@pytest.mark.parametrize(
    "result", ["risk=0.9", {"type": "image", "data": "risk=0.9"}, [b"risk=0.9"], {(1, 2): "risk=0.9"}]
)
def test_a_result_that_gets_the_session_held_is_not_handed_on(result, session):
    with session.active(), pytest.raises(ResultWithheldError) as withheld:
        guard(name="get_page")(lambda: result)()
    assert withheld.value.result is result and "paused" in withheld.value.user_message
    assert "risk=" not in repr(withheld.value)


def test_a_tools_exception_is_judged_and_then_raised(session):
    @guard
    def get_page():
        raise LookupError(pages.pop())

    pages = ["risk=0.9", "missing"]
    with session.active():
        with pytest.raises(LookupError, match="missing"):
            get_page()
        with pytest.raises(ResultWithheldError):
            get_page()


def test_lazy_results_cannot_slip_past_the_judge(session):
    with pytest.raises(TypeError, match="generator"):
        guard(lambda: (yield))
    with session.active(), pytest.raises(ResultWithheldError, match="cannot be read"):
        guard(name="get_pages")(lambda: {"pages": iter(["risk=0.9"])})()
