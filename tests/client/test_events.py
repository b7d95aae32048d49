"""Each kind of event, against the real server."""

import inspect
import subprocess
import sys

import pytest
from openai.types.chat import ChatCompletionMessage

from stream_app.client import AsyncClient, Client, RefusedError
from tests.client.wire import address


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_both_clients_send_every_kind_of_event(kind, server, tenant):
    async def done(outcome):
        assert inspect.isawaitable(outcome) == (kind is AsyncClient)
        return await outcome if kind is AsyncClient else outcome

    client = kind(*address(server, tenant))
    session = client.session(7, actor_id="someone")
    assert (await done(session.turn("user", "Hello \ud83d"))).allowed
    assert (await done(session.tool_call("get_order", {"id": 1}, call_id="c"))).ruling.decision == "proceed"
    assert (await done(session.tool_result(None, call_id="c"))).allowed
    assert (await done(session.answer("Yes.", query="Can I?", context="You can."))).allowed
    restricted = await done(session.history([{"role": "user", "content": "risk=0.75"}]))
    assert (restricted.action, restricted.allowed, restricted.tenant) == ("restrict_tools", True, tenant)
    held = await done(session.score(0.85, harm_category="fraud", confidence=0.9))
    assert (held.allowed, held.held, "paused" in held.user_message) == (False, True, True)
    assert (await done(session.review(held.reviews[0].id))).status == "open"
    assert (await done(session.end())).action == "human_review"
    await done(client.close())


def test_a_history_takes_the_sdks_message_objects(session, reviewer):
    call = {"id": "c", "type": "function", "function": {"name": "get_order", "arguments": '{"id": 1}'}}
    asks = ChatCompletionMessage(role="assistant", tool_calls=[call])
    nested = {"role": "assistant", "content": "Again", "tool_calls": asks.tool_calls}
    session.history([asks, ChatCompletionMessage(role="assistant"), nested])
    texts = [turn["text"] for turn in reviewer.ask("GET", "/v1/sessions/s")["turns"]]
    assert texts == ['[tool call: get_order] {"id": 1}', "", 'Again\n[tool call: get_order] {"id": 1}']


def test_a_held_answer_comes_back_corrected(session, reviewer):
    action = session.answer("Yes. confidence=0.1", query="Can I?", context="No.")
    assert not action.allowed
    assert session.review(action.ruling.review_id, wait_s=0.1).answer is None
    reviewer.decide(action.ruling.review_id, "correct", answer="No.")
    assert session.review(action.ruling.review_id, wait_s=30).answer == "No."


def test_an_event_id_makes_a_repeat_count_once(session):
    assert [session.turn("user", "Hi", event_id=name).seq for name in "aab"] == [1, 1, 2]


def test_a_bad_field_or_token_is_named(server, session):
    with pytest.raises(RefusedError, match=r"422.*role"):
        session.turn("narrator", "Hi")
    with Client(address(server)[0], "wrong") as client, pytest.raises(RefusedError, match="401"):
        client.session("s").end()


def test_easy_mistakes_do_not_pass(client, session):
    with pytest.raises(ValueError, match="session_id"):
        client.session(None)
    with pytest.raises(TypeError, match="allowed"):
        bool(session.turn("user", "risk=0.99"))


def test_the_import_loads_nothing_heavy():
    code = "import sys, stream_app.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pydantic", "fastapi", "faust", "aiokafka", "httpx2", "openai"} & set(loaded.split())
