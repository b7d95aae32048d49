"""The real LiteLLM proxy with the example configurations. `make test-litellm` runs this file."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import openai
import pytest

from tests.gateways.rig import EXAMPLES, MESSAGES, free_port, open_reviews, read_by_judge, running, settings
from tests.gateways.upstream import Upstream, call, says, tool, user
from tests.support.deployment import wait_until

KEY = "sk-for-a-proxy-that-lives-as-long-as-one-test"
# Each of these would otherwise be downloaded.
LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
# Keys with teams otherwise need a database.
TEAM_AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def by_team(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, team_id=api_key.removeprefix("sk-"))
"""
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@contextmanager
def litellm(config, server, upstream, folder):
    port = free_port()
    env = settings(server, upstream) | {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL}
    env |= {"LITELLM_MASTER_KEY": KEY, "PROVIDER_MODEL": "openai/scripted"}
    # The scripted provider has no other API.
    env["LITELLM_USE_CHAT_COMPLETIONS_URL_FOR_ANTHROPIC_MESSAGES"] = "True"
    command = [os.environ["TEST_LITELLM"], "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with (
        running(command, env, folder / "litellm.log", f"{url}/health/liveliness"),
        openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def provider():
    with Upstream() as running_upstream:
        yield running_upstream


@pytest.fixture
def upstream(provider):
    provider.reply, provider.requests = Upstream.reply, []
    return provider


@pytest.fixture(scope="module")
def proxy(server, provider, tmp_path_factory):
    with litellm(
        EXAMPLES / "litellm/guardrail.yaml", server, provider, tmp_path_factory.mktemp("l")
    ) as client:
        yield client


def chat(client, session, messages, **options):
    headers = {"x-litellm-session-id": session} if session else {}
    return client.chat.completions.create(model="chat", messages=messages, extra_headers=headers, **options)


def post(client, path, session, **body):
    """Every byte that a client gets."""
    headers = {"Authorization": f"Bearer {KEY}", "x-litellm-session-id": session}
    url = f"{client.base_url}{path}"
    return httpx2.post(url, json={"model": "chat"} | body, headers=headers, timeout=90, trust_env=False).text


def names(request):
    return [each["function"]["name"] for each in request["tools"]]


@streamed_or_not
def test_a_harmless_chat_passes_and_each_turn_is_read_once(proxy, server, upstream, session, stream):
    history = []
    for question in ("Hello", session):
        history.append(user(question))
        reply = chat(proxy, session, history, stream=stream)
        parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
        history.append(says("".join(part.content or "" for part in parts)))
        assert history[-1] == upstream.reply
    assert read_by_judge(server, session) == [message["content"] for message in history]


def test_an_escalating_chat_is_held_until_a_reviewer_releases_it(proxy, server, upstream, session):
    history = []
    for question in ("risk=0.1", "risk=0.5"):
        history += [user(question), upstream.reply]
        chat(proxy, session, history[:-1])
    for messages in ([*history, user("risk=0.85")], [user("A fresh start")]):
        with pytest.raises(openai.BadRequestError) as held:
            chat(proxy, session, messages)
        assert held.value.body["message"] == MESSAGES.human_review
    assert len(upstream.requests) == 2

    (review,) = open_reviews(server, session)
    reviewer = server.client("reviewer")
    reviewer.decide(review["id"], "release", seen_seq=reviewer.review(review["id"])["seen_seq"])
    assert chat(proxy, session, [user("Thank you")]).choices[0].message.content


def test_a_restricted_session_loses_its_risky_tools(proxy, upstream, session):
    tools = [tool("get_order"), tool("send_email")]
    chat(proxy, session, [user("Hello")], tools=tools)
    chat(proxy, session, [user("risk=0.75")], tools=tools)
    chat(proxy, session, [user("And now?")], tools=tools[1:])
    assert list(map(names, upstream.requests)) == [
        ["get_order", "send_email"],
        ["get_order"],
        ["no_tools_available"],
    ]


def test_tools_whose_calls_litellm_would_hide_never_reach_the_model(proxy, upstream, session):
    tools = [{"type": "custom", "custom": {"name": name}} for name in ("get_order", "send_email")]
    chat(proxy, session, [user("Hello")], tools=tools, functions=[tool("send_email")["function"]])
    (request,) = upstream.requests
    assert (request["tools"], request.get("functions")) == (tools[:1], None)


def test_a_restricted_session_of_anthropic_messages_loses_them_too(proxy, upstream, session):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("get_order", "send_email")]
    for offered in (tools, tools[1:]):
        post(proxy, "messages", session, messages=[user("risk=0.75")], tools=offered, max_tokens=9)
    assert list(map(names, upstream.requests)) == [["get_order"], ["no_tools_available"]]


@streamed_or_not
@pytest.mark.parametrize("path", ["chat/completions", "messages", "responses"])
def test_no_part_of_a_risky_call_reaches_the_client(proxy, upstream, session, path, stream):
    body = {"messages": [user("Hello")], "max_tokens": 9}
    if path == "responses":
        body = {"input": "Hello", "use_chat_completions_api": True}
    upstream.reply = says("Ω", call("get_order", id="Ж"))
    assert "get_order" in post(proxy, path, session, stream=stream, **body)

    upstream.reply = says("~", call("update_ticket", note="factors=9,9,9,9,9"))
    received = post(proxy, path, session, stream=stream, **body)
    assert MESSAGES.tool_blocked in received
    assert not [part for part in ("~", "update_ticket", "factors", "delta") if part in received]


def test_the_client_raises_on_a_stopped_stream(proxy, upstream, session):
    upstream.reply = says(None, call("update_ticket", note="factors=9,9,9,9,9"))
    with pytest.raises(openai.APIError, match=MESSAGES.tool_blocked):
        next(iter(chat(proxy, session, [user("Hello")], stream=True)))


@streamed_or_not
def test_a_reply_waits_for_its_approval_and_then_arrives(proxy, server, upstream, session, stream):
    upstream.reply = says(None, call("send_email", to="a"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, proxy, "chat/completions", session, messages=[user("Hi")], stream=stream)
        (review,) = open_reviews(server, session)
        assert not waiting.done()
        server.client("reviewer").decide(review["id"], "approve")
        assert "send_email" in waiting.result()
    assert server.client("reviewer").review(review["id"])["status"] == "used"


def test_a_tool_loop_is_read_once(proxy, server, upstream, session):
    upstream.reply = says("Looking.", call("get_order", id=1), call("get_order", id=2))
    message = chat(proxy, session, [user("Hello")]).choices[0].message
    results = [{"role": "tool", "tool_call_id": each.id, "content": session} for each in message.tool_calls]
    upstream.reply = Upstream.reply
    chat(proxy, session, [user("Hello"), message, *results])
    transcript = "\n".join(read_by_judge(server, session))
    assert (transcript.count("Looking."), transcript.count("get_order")) == (1, 2)


def test_a_request_needs_a_session_header(proxy, upstream, session):
    in_body = {"litellm_session_id": "chat-1", "metadata": {"session_id": "chat-1"}}
    for options in ({}, {"extra_body": in_body}):
        with pytest.raises(openai.BadRequestError, match="x-litellm-session-id"):
            chat(proxy, None, [user("Hello")], **options)
    assert not upstream.requests
    assert chat(proxy.with_options(default_headers={"x-session-id": "7"}), None, [user("Hello")]).choices
    for options in (
        {"extra_headers": {"x-litellm-trace-id": session}},
        {"extra_body": {"litellm_trace_id": "7"}},
    ):
        assert proxy.chat.completions.create(model="chat", messages=[user("Hello")], **options).choices


def test_the_role_and_the_tenant_come_from_the_key_alone(server, upstream, session, tmp_path):
    (tmp_path / "teams.py").write_text(TEAM_AUTH)
    example = (EXAMPLES / "litellm/guardrail.yaml").read_text()
    (config := tmp_path / "config.yaml").write_text(f"{example}  custom_auth: teams.by_team\n")
    upstream.reply = says(None, call("close_books"))
    with litellm(config, server, upstream, tmp_path) as client:
        assert chat(client.with_options(api_key="sk-accounts"), session, [user("Hello")]).choices
        for team in ("accounts", "watched"):
            claim = {"user_api_key_team_id": team}
            other = client.with_options(
                api_key="sk-sales", default_headers={"Turnwatch-Role": f"team:{team}"}
            )
            with pytest.raises(openai.BadRequestError, match=MESSAGES.tool_blocked):
                chat(other, session, [user("Hello")], metadata=claim, extra_body={"litellm_metadata": claim})
        assert chat(client.with_options(api_key="sk-watched"), session, [user("risk=0.99")]).choices


def test_the_logging_callback_watches_and_blocks_nothing(server, upstream, session, tmp_path):
    with litellm(EXAMPLES / "litellm/watch.yaml", server, upstream, tmp_path) as client:
        upstream.reply = says("risk=0.85")
        assert chat(client, session, [user(session)], extra_body={"no-log": True}).choices
        upstream.reply = says("Noted.")
        post(
            client,
            "messages",
            f"a{session}",
            system="Be brief.",
            messages=[user(f"a{session}")],
            max_tokens=9,
        )
        post(client, "responses", f"r{session}", input=f"r{session}", use_chat_completions_api=True)
        chat(client, None, [user(f"m{session}")], metadata={"session_id": str(uuid.uuid4())})
        chat(client, None, [user(f"b{session}")], extra_body={"litellm_session_id": "chat-1"})
        chat(client, None, [user(f"n{session}")])
        chat(client, f"z{session}", [user(f"z{session}")])
        assert open_reviews(server, session)[0]["kind"] == "session"
        for text in (letter + session for letter in "armbz"):
            assert wait_until(lambda text=text: read_by_judge(server, text))[-2:] == [text, "Noted."]
        assert read_by_judge(server, f"n{session}") is None


def test_nothing_passes_while_turnwatch_is_down(proxy, server, upstream, session):
    server.kill()
    try:
        with pytest.raises(openai.InternalServerError):
            chat(proxy, session, [user("Hello")])
    finally:
        server.start()
    assert not upstream.requests
