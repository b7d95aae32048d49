"""Runs `turnwatch` as its users do."""

import json
import os
import subprocess
import sys
from pathlib import Path

TURNWATCH = [str(Path(sys.executable).with_name("turnwatch"))]
SECRET = "a secret that only tests use"


def turnwatch(*arguments, env=None, stdin=None, expect=0):
    """Returns the finished process. `expect` is its exit code."""
    done = subprocess.run(
        [*TURNWATCH, *map(str, arguments)],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def turn(session_id, content="hello", role="user", **fields):
    return {"session_id": session_id, "role": role, "content": content, **fields}


def write_jsonl(path, items):
    path.write_text("".join((item if isinstance(item, str) else json.dumps(item)) + "\n" for item in items))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def by_session(events):
    """Each session's events in order of seq, after checking that every repeat is identical."""
    distinct = {}
    for event in events:
        assert distinct.setdefault((event["session_id"], event["seq"]), event) == event
    sessions = {}
    for (session_id, _), event in sorted(distinct.items()):
        sessions.setdefault(session_id, []).append(event)
    return sessions
