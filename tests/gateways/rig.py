"""Turnwatch and a gateway as processes, and what a reviewer sees of them."""

import os
import socket
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from stream_app.model.policy import load_policy
from tests.support.deployment import WorkerProcess, wait_until
from tests.support.scripted_judge import ScriptedJudge
from tests.support.server import EXAMPLE_POLICY, Server

EXAMPLES = Path(__file__).parents[2] / "examples"
MESSAGES = load_policy().messages
MADE_UP = "3f0c1b9e-7a52-4d6b-9c1e-5b8a2d4f6e70"  # as LiteLLM makes one for each request
MORE_POLICY = """
[tools.close_books]
tier = "low"
roles = ["team:accounts"]

[tools.open_ticket]
tier = "low"
roles = ["agent"]

[tenants.watched]
shadow = true
"""


@contextmanager
def serving(folder, deployment=None):
    (policy := folder / "policy.toml").write_text(EXAMPLE_POLICY.read_text() + MORE_POLICY)
    with (
        ScriptedJudge() as judge,
        Server(folder, judge.env | {"TURNWATCH_POLICY": str(policy)}, deployment) as server,
    ):
        server.judge = judge
        yield server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def settings(server, upstream):
    """What the example configurations read from the environment."""
    gateway = server.client("gateway")
    url = str(gateway.base_url).rstrip("/")
    return {
        "PROVIDER_URL": upstream.url,
        "PROVIDER_KEY": "scripted-key",
        "GATE_URL": url,
        "GATE_LOGS_URL": f"{url}/v1/litellm/logs",
        "GATE_TOKEN": gateway.headers["Authorization"].removeprefix("Bearer "),
        "GATE_AUTHORIZATION": gateway.headers["Authorization"],
    }


@contextmanager
def running(command, env, log_file, url):
    process = WorkerProcess(command, {"PATH": os.environ["PATH"]} | env, log_file)

    def answers():
        assert process.running, process.log
        with suppress(httpx2.TransportError):
            return httpx2.get(url, trust_env=False)

    try:
        wait_until(answers, url, timeout_s=200)
        yield
    finally:
        process.kill()


def open_reviews(server, session, count=1):
    def found():
        reviews = server.client("reviewer").reviews(limit=500)
        mine = [review for review in reviews if review["session_id"].startswith(f"{session}@")]
        return len(mine) >= count and mine

    return wait_until(found, "the reviews")


def read_by_judge(server, text):
    """The texts in the last prompt that had this one, if any."""
    prompts = ([turn["text"] for turn in request.turns] for request in reversed(server.judge.requests))
    return next((texts for texts in prompts if text in texts), None)
