"""`turnwatch demo` in a terminal, with the built-in judge."""

import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager

from tests.support.commands import TURNWATCH
from tests.support.deployment import wait_until
from tests.support.server import Client


@contextmanager
def in_a_terminal(tmp_path):
    """Leaving the block hangs up, and checks that nothing is left behind."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TMPDIR": str(tmp_path), "TURNWATCH_DATA_DIR": str(tmp_path / "data")}
    with subprocess.Popen([*TURNWATCH, "demo"], stdin=theirs, stdout=theirs, env=env) as demo:
        try:
            os.close(theirs)
            yield demo, ours
        finally:
            demo.send_signal(signal.SIGHUP)
    os.close(ours)
    assert [*tmp_path.glob("turnwatch*"), *tmp_path.glob("data")] == []


def test_the_demo_serves_one_review_of_each_kind(tmp_path):
    with in_a_terminal(tmp_path) as (demo, terminal):
        shown = b""
        while b"Ctrl-C" not in shown:
            shown += os.read(terminal, 4096)
        *_, (url, token) = re.findall(r"(http://\S+)#token=(\S+)", shown.decode())
        with Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as admin:
            reviews = {each["kind"]: each for each in admin.reviews()}
            assert sorted(reviews) == ["answer", "sample", "session", "tool_call"]
            assert "judge_cannot_check" in reviews["answer"]["reasons"]
            assert admin.review(reviews["session"]["id"])["evidence"]
            assert admin.decide(reviews["tool_call"]["id"], "approve")["approvals"] == 1
    assert demo.returncode == 0


def test_a_terminal_that_closes_during_the_scoring_leaves_nothing_behind(tmp_path):
    with in_a_terminal(tmp_path):
        wait_until(lambda: list(tmp_path.glob("turnwatch-demo-*/audit.jsonl")), "the scoring to start")
