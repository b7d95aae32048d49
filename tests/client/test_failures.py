"""No failure lets a tool run or a turn pass."""

import socket
import traceback

import pytest

from stream_app.client import (
    ApprovalPendingError,
    AsyncClient,
    Client,
    DeniedError,
    RefusedError,
    ResultWithheldError,
    UndecidedError,
    exchanges,
    guard,
    steps,
)
from tests.client.wire import address, answer_to, scripted_gate

TOKEN = "token-that-must-stay-secret"
PROCEED = {"decision": "proceed"}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(exchanges, "_FIRST_PAUSE_S", 0.001)


@guard
def must_not_run():
    pytest.fail("it ran")


@guard
async def must_not_run_async():
    pytest.fail("it ran")


async def both_raise(error, url, **options):
    with Client(url, TOKEN, **options) as client:
        with client.session("s").active(), pytest.raises(error) as blocking:
            must_not_run()
        shown = repr((client, vars(client), client.session("s")))
    async with AsyncClient(url, TOKEN, **options) as client:
        with client.session("s").active(), pytest.raises(error) as awaiting:
            await must_not_run_async()
    for caught in (blocking.value, awaiting.value):
        assert caught.user_message and caught.__context__ is None
        assert TOKEN not in shown + repr(caught) + "".join(traceback.format_exception(caught))


FAULTS = {
    "202": (UndecidedError, lambda event: (202, answer_to(event, ruling=PROCEED)[1])),
    "500": (UndecidedError, lambda event: (500, answer_to(event, ruling=PROCEED)[1])),
    "429": (UndecidedError, lambda event: (429, b"")),
    "hang-up": (UndecidedError, lambda event: None),
    "html": (UndecidedError, lambda event: (200, b"<html>\xff")),
    "a list": (UndecidedError, lambda event: (200, [])),
    "deep": (UndecidedError, lambda event: (200, b"[" * 100_000)),
    "only a ruling": (UndecidedError, lambda event: (200, {"ruling": PROCEED})),
    "no ruling": (UndecidedError, answer_to),
    "an answer's ruling": (UndecidedError, lambda event: answer_to(event, ruling={"decision": "release"})),
    "another input": (UndecidedError, lambda event: answer_to(event, ruling=PROCEED, input_id="other")),
    "another session": (UndecidedError, lambda event: answer_to(event, ruling=PROCEED, session_id="other")),
    "redirect": (RefusedError, lambda event: (307, b"")),
    "echoed token": (RefusedError, lambda event: (401, {"detail": f"Bad token {TOKEN}"})),
    "new ruling": (DeniedError, lambda event: answer_to(event, ruling={"decision": "maybe"})),
    "new action": (DeniedError, lambda event: answer_to(event, ruling=PROCEED, action="quarantine")),
    "new routing": (DeniedError, lambda event: answer_to(event, ruling=PROCEED, routing="sandbox")),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_bad_reply_runs_nothing(fault):
    error, script = FAULTS[fault]
    with scripted_gate(lambda event, path: script(event)) as (url, events):
        await both_raise(error, url, retries=1)
    assert len(events) == (4 if error is UndecidedError else 2)
    assert len({event["event_id"] for event in events}) == 2


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
async def test_no_reply_runs_nothing(listens, monkeypatch):
    monkeypatch.setattr(steps, "_GRACE_S", 0.05)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        await both_raise(UndecidedError, f"http://127.0.0.1:{port.getsockname()[1]}", timeout_s=0.1)


@pytest.mark.parametrize(
    "url, token",
    [("localhost:8080", TOKEN), (f"http://me:{TOKEN}@localhost", "t"), ("http://localhost", f"{TOKEN}\nx")],
)
def test_a_bad_setting_is_refused_without_quoting_it(url, token):
    with pytest.raises(ValueError) as caught:
        Client(url, token)
    assert TOKEN not in str(caught.value)


def test_fields_added_later_are_kept_and_change_nothing():
    later = {"shadow": {"action": "terminate"}, "reasons": ["new_reason"]}
    with (
        scripted_gate(lambda event, path: answer_to(event, **later)) as (url, _),
        Client(url, TOKEN) as client,
    ):
        action = client.session("s").turn("user", "Hi")
    assert (action.allowed, action.raw["shadow"], action.reasons) == (True, later["shadow"], ("new_reason",))


def lossy(server, tenant, loses):
    """A proxy to the real server that loses each reply for which `loses(event, reply)` is true."""
    gateway = server.client("gateway", tenant=tenant)

    def forward(event, path):
        response = gateway.request("POST" if event else "GET", path, json=event)
        return None if loses(event, response.json()) else (response.status_code, response.content)

    return scripted_gate(forward)


def test_a_lost_reply_is_retried_without_judging_or_running_twice(server, tenant):
    runs = []
    with (
        lossy(server, tenant, lambda *_: len(events) in (1, 3)) as (url, events),
        Client(url, address(server)[1]) as client,
    ):
        assert client.session("s").turn("user", "Hi").seq == 1
        with client.session("s").active():
            guard(name="get_order")(lambda: runs.append(1))()
    ids = [event["event_id"] for event in events]
    assert (runs, ids[0], ids[2]) == ([1], ids[1], ids[3]) and ids[4] != ids[3]


def test_an_approval_whose_redemption_is_lost_is_spent(server, tenant, reviewer):
    polls = []

    def loses(event, reply):
        if event is None:
            polls.append(reply)
            return len(polls) == 1
        if len(events) == 1:
            reviewer.decide(reply["ruling"]["review_id"], "approve")
        return reply["ruling"]["decision"] == "proceed"

    with (
        lossy(server, tenant, loses) as (url, events),
        Client(url, TOKEN) as client,
        client.session("s").active(),
        pytest.raises(ApprovalPendingError),
    ):
        must_not_run()
    assert (len(polls), len(reviewer.reviews())) == (2, 1)


def test_a_result_that_cannot_be_reported_is_withheld():
    def script(event, path):
        return answer_to(event, ruling=PROCEED) if event["type"] == "tool_call" else (503, b"")

    with (
        scripted_gate(script) as (url, _),
        Client(url, TOKEN) as client,
        client.session("s").active(),
        pytest.raises(ResultWithheldError, match=r"ran.*503") as caught,
    ):
        guard(lambda: "done")()
    assert caught.value.result == "done"
