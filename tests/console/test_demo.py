"""`turnwatch demo` in a terminal, with the built-in judge."""

import os
import pty
import re
import signal
import subprocess

from tests.support.commands import TURNWATCH
from tests.support.server import Client


def test_the_demo_serves_one_review_of_each_kind_and_leaves_nothing_behind(tmp_path):
    ours, theirs = pty.openpty()
    (temporary := tmp_path / "temporary").mkdir()
    env = os.environ | {"TMPDIR": str(temporary), "TURNWATCH_DATA_DIR": str(tmp_path / "data")}
    with subprocess.Popen([*TURNWATCH, "demo"], stdin=theirs, stdout=theirs, env=env) as demo:
        try:
            os.close(theirs)
            shown = b""
            while b"Ctrl-C" not in shown:
                shown += os.read(ours, 4096)
            *_, (url, token) = re.findall(r"(http://\S+)#token=(\S+)", shown.decode())
            with Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as admin:
                reviews = {each["kind"]: each for each in admin.reviews()}
                assert sorted(reviews) == ["answer", "sample", "session", "tool_call"]
                assert "judge_cannot_check" in reviews["answer"]["reasons"]
                assert admin.review(reviews["session"]["id"])["evidence"]
                assert admin.decide(reviews["tool_call"]["id"], "approve")["approvals"] == 1
        finally:
            demo.send_signal(signal.SIGHUP)
    os.close(ours)
    assert (demo.returncode, list(tmp_path.rglob("*.jsonl")), (tmp_path / "data").exists()) == (0, [], False)
