"""Short versions of `make chaos`."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.services import REPOSITORY

# A run starts servers of its own. These fixtures skip the tests where servers cannot be had.
pytestmark = pytest.mark.usefixtures("kafka", "redis_url")


def chaos(folder, *kinds, options=()):
    sizes = ["--faults", str(len(kinds)), "--turns", str(600 * len(kinds)), "--deadline-s", "240"]
    return subprocess.run(
        [sys.executable, "-m", "tests.chaos.run", *sizes, *options, "--kinds", *kinds],
        cwd=REPOSITORY,
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )


def test_every_promise_holds_through_mixed_faults(tmp_path):
    kinds = ["kill-behind-slow-turns", "pause", "empty-redis", "roll-redis-back-a-moment", "judge-500"]
    done = chaos(tmp_path, *kinds)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Sent: 3000 turns" in done.stdout
    assert "Faults: 5 " in done.stdout


def test_the_checker_finds_the_turns_that_a_broken_ack_order_loses(tmp_path):
    done = chaos(tmp_path, "kill-behind-slow-turns", options=["--break-acks"])
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r"^lost turns: [1-9]", done.stdout, re.MULTILINE), done.stdout + done.stderr
    assert "stalls: 0" in done.stdout
