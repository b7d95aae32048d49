"""Portkey's open-source gateway with the example configuration. `make test-portkey` runs this file."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from string import Template

import openai
import pytest

from tests.gateways.rig import EXAMPLES, MESSAGES, free_port, open_reviews, read_by_judge, running, settings
from tests.gateways.upstream import Upstream, call, says, tool, user


@pytest.fixture(scope="module")
def portkey_url(tmp_path_factory):
    port = free_port()
    node = ["node", "--require", EXAMPLES / "portkey/loopback.cjs"]
    command = [*node, os.environ["TEST_PORTKEY"], "--headless", f"--port={port}"]
    with running(command, {}, tmp_path_factory.mktemp("portkey") / "log", url := f"http://127.0.0.1:{port}"):
        yield f"{url}/v1"


@pytest.fixture
def upstream():
    with Upstream() as running_upstream:
        yield running_upstream


@pytest.fixture
def chat(portkey_url, server, upstream, session):
    config = Template((EXAMPLES / "portkey/config.json").read_text()).substitute(settings(server, upstream))
    headers = {
        "x-portkey-config": json.dumps(json.loads(config)),
        "x-portkey-metadata": json.dumps({"session_id": session}),
    }
    with openai.OpenAI(
        base_url=portkey_url, api_key="unused", default_headers=headers, max_retries=0
    ) as client:
        yield lambda *messages, **options: client.chat.completions.create(
            model="scripted", messages=messages, **options
        )


def denial(chat, *messages, **options):
    with pytest.raises(openai.APIStatusError) as denied:
        chat(*messages, **options)
    assert denied.value.status_code == 446
    return denied.value.response.text


def test_the_example_prints_a_reply_or_our_message(portkey_url, server, upstream, session):
    env = os.environ | settings(server, upstream) | {"PORTKEY_URL": portkey_url, "PROVIDER_MODEL": "scripted"}
    command = [sys.executable, EXAMPLES / "portkey/chat.py", session]
    passed, held = (
        subprocess.run([*command, text], env=env, capture_output=True, text=True)
        for text in ("Hi", "risk=0.85")
    )
    assert (passed.stdout.strip(), held.stderr.strip()) == (upstream.reply["content"], MESSAGES.human_review)
    assert len(upstream.requests) == 1


def test_a_streamed_chat_passes_and_its_reply_is_read_with_the_next_request(chat, server, upstream, session):
    stream = chat(user("Hi"), stream=True)
    text = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
    assert (stream.response.status_code, text) == (246, upstream.reply["content"])
    chat(user("Hi"), says(text), user(session))
    assert read_by_judge(server, session) == ["Hi", text, session, text]


def test_a_restricted_session_loses_its_risky_tools(chat, upstream):
    chat(user("risk=0.75"), tools=[tool("get_order"), tool("send_email")])
    chat(user("And now?"), tools=[tool("send_email")], tool_choice="required")
    assert upstream.requests[0]["tools"] == [tool("get_order")]
    assert not {"tools", "tool_choice"} & upstream.requests[1].keys()


def test_a_risky_call_is_stopped_and_our_token_is_not_shown(chat, server, upstream):
    upstream.reply = says("Closing it.", call("update_ticket", note="factors=9,9,9,9,9"))
    received = denial(chat, user("Hi"))
    assert MESSAGES.tool_blocked in received
    assert not [part for part in ("Closing", "update_ticket", "factors", "Bearer") if part in received]


def test_a_streamed_request_with_tools_is_refused(chat, upstream):
    assert "streamed_tools" in denial(chat, user("Hi"), tools=[tool("get_order")], stream=True)
    assert not upstream.requests


def test_a_reply_waits_for_its_approval_and_then_arrives(chat, server, upstream, session):
    upstream.reply = says(None, call("send_email", to="a"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(chat, user("Hi"))
        server.client("reviewer").decide(open_reviews(server, session)[0]["id"], "approve")
        assert waiting.result().choices[0].message.tool_calls[0].function.name == "send_email"


def test_nothing_passes_without_a_session_or_while_turnwatch_is_down(chat, server, upstream):
    assert "no_session" in denial(chat, user("Hi"), extra_headers={"x-portkey-metadata": "{}"})
    server.kill()
    try:
        denial(chat, user("Hi"))
    finally:
        server.start()
    assert not upstream.requests
