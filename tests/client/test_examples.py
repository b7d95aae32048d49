"""The examples and the page's code, run as their users run them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stream_app.kafka.topics import partition_of
from tests.client.wire import address, open_review
from tests.serve.test_agent_loop import scripted_agent_model
from tests.support.deployment import Deployment, WorkerProcess
from tests.support.scripted_judge import ScriptedJudge

ROOT = Path(__file__).parents[2]


@pytest.fixture
def env(server, tenant):
    return os.environ | dict(zip(("TURNWATCH_URL", "TURNWATCH_TOKEN"), address(server, tenant), strict=True))


@pytest.fixture
def agent(env, tmp_path):
    """Starts the tool loop against a scripted upstream."""

    def start(question):
        command = [sys.executable, ROOT / "examples/openai_tool_loop.py", "s", question]
        started.append(WorkerProcess(command, env | model.env | {"AGENT_MODEL": "a"}, tmp_path / "agent.log"))
        return started[-1]

    started = []
    with ScriptedJudge() as model:
        model.script = model.measurement_script = scripted_agent_model
        yield start
    for each in started:
        each.kill()


def test_the_tool_loop_pays_what_two_reviewers_approved(agent, server, tenant, reviewer):
    running = agent("Please pay the invoice.")
    review = reviewer.decide(open_review(reviewer), "modify", arguments={"to": "supplier 7", "eur": 90})
    server.client("r2", "reviewer", tenant=tenant).decide(
        review["id"], "approve", seen_seq=review["seen_seq"]
    )
    assert running.process.wait(60) == 0, running.log
    assert running.log.splitlines() == ["Paying 90 EUR to 'supplier 7'", "Result: Sent 90 EUR"]


def test_the_tool_loop_stops_a_held_chat(agent):
    running = agent("risk=0.9")
    assert running.process.wait(60) == 0, running.log
    assert running.log == "This conversation is paused until a person has looked at it.\n"


def test_the_pages_first_program_runs(env):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.DOTALL)[1]
    code = code.replace("http://127.0.0.1:8080", env["TURNWATCH_URL"])
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == [
        "Order 7 has shipped",
        "This action is waiting for a person's approval.",
    ]


def test_what_kcat_produces_reaches_the_policy_engine(kafka, redis_url, prefix, tmp_path):
    if not shutil.which("kcat"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NOT TESTED, because kcat is not installed.")
    with ScriptedJudge() as judge, Deployment(kafka, redis_url, prefix, tmp_path, judge.env) as deployment:
        deployment.start_worker().ready()
        engine = deployment.start_worker([sys.executable, ROOT / "examples/policy_engine.py"])
        subprocess.run(
            [ROOT / "examples/produce.sh"], env=os.environ | deployment.env, check=True, timeout=60
        )
        engine.wait_for_log('"session_id"', times=4).process.send_signal(signal.SIGINT)
        assert engine.process.wait(60) == 0
        placed = [(record.key().decode(), record.partition()) for record in deployment.records("turns")]
    assert sorted(placed) == [(name, partition_of(name, 3)) for name in ("kcat-1", "kcat-1", "kcat-2")]
    lines = [json.loads(line) for line in engine.log.splitlines() if line.startswith("{")]
    assert sorted((line["session_id"], line.get("chat") or line["status"]) for line in lines) == [
        ("kcat-1", "open"),
        ("kcat-1", "open"),
        ("kcat-2", "open"),
        ("kcat-2", "stopped"),
    ]
