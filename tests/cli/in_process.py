"""Runs `turnwatch` inside the test's process, which saves a second of imports each time."""

import gc
import io
import json
import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
import structlog

from stream_app.cli.main import main
from tests.support.commands import by_session, read_jsonl, write_jsonl


class Printed(NamedTuple):
    stdout: str
    stderr: str


def run_turnwatch(*arguments, env=None, expect=0):
    """Call it outside an event loop. `expect` is the exit code."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in Printed._fields]
    thresholds, log_config = gc.get_threshold(), structlog.get_config()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        patch.setattr(sys, "argv", ["turnwatch", *map(str, arguments)])
        patch.setattr(logging.root, "handlers", [])
        for name, value in (env or {}).items():
            patch.setenv(name, str(value))
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            gc.unfreeze()
            gc.set_threshold(*thresholds)
            structlog.configure(**log_config)
    printed = Printed(*(stream.buffer.getvalue().decode() for stream in streams))
    assert (ended.value.code or 0) == expect, printed
    return printed


class Scored:
    """One run of `score --json --out` over the items."""

    def __init__(self, folder, items, *options, env=None, expect=0):
        self.out = folder / "out"
        source = write_jsonl(folder / "in.jsonl", items)
        printed = run_turnwatch(
            "score", source, "--json", "--out", self.out, *options, env=env, expect=expect
        )
        self.summary, self.stderr = json.loads(printed.stdout), printed.stderr

    def topic(self, name):
        return read_jsonl(self.out / f"{name}.jsonl")

    def actions(self, session_id="s"):
        return by_session(self.topic("actions"))[session_id]

    def ladder(self, session_id="s"):
        return [action["action"] for action in self.actions(session_id)]

    def updates(self, session_id="s"):
        return by_session(self.topic("risk-updates"))[session_id]
