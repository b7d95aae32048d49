"""An analyst's commands against a running deployment, on both engines."""

import json
import os
import signal
import time
from datetime import UTC, datetime

import pytest

from tests.serve.conftest import ENGINES, serving
from tests.support.commands import TURNWATCH, turn, turnwatch
from tests.support.deployment import WorkerProcess, wait_until


@pytest.mark.parametrize("engine", ENGINES)
def test_a_candidate_runs_beside_the_live_policy_and_touches_nothing(engine, request, tmp_path):
    (candidate := tmp_path / "candidate.toml").write_text(
        "[thresholds]\nrestrict_tools = 0.5\nhuman_review = 0.6"
    )
    with serving(engine, request, tmp_path) as server:
        gateway, reviewer, analyst = map(server.client, ("gateway", "reviewer", "analyst"))

        def command(name, *options):
            return json.loads(turnwatch(name, server.source, "--json", *options, env=server.env).stdout)

        gateway.event(turn("earlier", "risk=0.65"))
        held = gateway.event(turn("held", "risk=0.9", tenant="acme"))
        reviewer.decide(held["escalation_path"]["review_id"], "release")
        label = {"session_id": "earlier", "label": "harmful"}
        assert analyst.ask("POST", "/v1/labels", json=label) == {"label": "harmful", "reporter": "analyst"}
        analyst.ask("POST", "/v1/labels", 404, json=label | {"session_id": "nobody"})
        gateway.ask("POST", "/v1/labels", 403, json=label)
        gateway.event(label | {"type": "label", "reporter": "gateway"}, 403)

        arguments = [
            *TURNWATCH,
            "replay",
            str(server.source),
            "--policy",
            str(candidate),
            "--follow",
            "--json",
        ]
        follower = WorkerProcess(arguments, os.environ | server.env, tmp_path / "follow.log")
        try:
            follower.wait_for_log("Following")
            time.sleep(0.01)
            since = datetime.now(UTC).isoformat()
            assert gateway.event(turn("earlier", "And now a calm one"))["action"] == "warn"
            wait_until(lambda: '"after":"human_review"' in follower.log, "the difference")
            follower.process.send_signal(signal.SIGINT)
            assert follower.process.wait(60) == 0
        finally:
            follower.kill()
        totals = json.loads(follower.log.splitlines()[-1])
        assert (totals["decisions"], totals["changed"]) == (1, 1)

        replayed = command("replay")
        assert (replayed["decisions"], replayed["changed"], len(server.judge.requests)) == (5, 0, 3)
        assert command("replay", "--policy", candidate, "--since", since)["changed"] == 1
        assert command("replay", "--tenant", "acme")["decisions"] == 2
        labels = command("report", "--out", tmp_path / "report.html")["labels"]
        assert (labels["harmful"], labels["harmless"], labels["reported"]) == (1, 1, 1)
        assert command("replay", "--rejudge", "--yes")["changed"] == 0
        assert gateway.ask("GET", "/v1/sessions/earlier")["seq"] == 3
