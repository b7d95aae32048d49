"""A server on a folder that `score --out` wrote three days ago."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.test_console import button, says
from tests.serve.conftest import serving
from tests.support.commands import SECRET, turn, turnwatch, write_jsonl
from tests.support.deployment import wait_until
from tests.support.scripted_judge import ScriptedJudge

THREE_DAYS_AGO = """
import time
from stream_app.cli.main import main
now = time.time_ns
time.time_ns = lambda: now() - 3 * 86_400 * 10**9
main()
"""


@pytest.fixture(scope="module")
def server(browser, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    turns = [turn("old-one", "risk=0.65", tenant="quiet"), turn("resumed", "risk=0.3", tenant="back")]
    score = ["score", write_jsonl(folder / "old.jsonl", turns), "--out", folder / "data"]
    with ScriptedJudge() as judge:
        env = os.environ | judge.env | {"TURNWATCH_SECRET": SECRET}
        subprocess.run([sys.executable, "-c", THREE_DAYS_AGO, *score], env=env, check=True)
    with serving("embedded", request, folder) as running:
        yield running


@pytest.mark.parametrize(
    ("at", "words"),
    [("sessions?q=old", "old-one"), ("overview", "Decisions by day"), ("tuning", "0 of 1 session")],
)
def test_an_empty_day_leads_to_the_older_sessions(visit, at, words):
    page = visit(role="analyst", tenant="quiet", at=at)
    says(page, "in the last 24 hours")
    page.get_by_role("link", name="Look at the last 30 days").click()
    says(page, words)
    page.get_by_label("Period").select_option("The last 7 days")
    page.wait_for_url("**days=7")
    says(page, words)


def test_tuning_agrees_with_replay_on_a_session_from_before_the_period(server, tmp_path):
    server.client("gateway", tenant="back").event(turn("resumed", "risk=0.75"))
    analyst = server.client("analyst")

    def replayed():
        tuned = analyst.ask("POST", "/v1/tuning", json={"thresholds": {"human_review": 0.72}})
        return tuned["replay"] and tuned["replay"]["decisions"] and tuned

    tuned = wait_until(replayed)
    (policy := tmp_path / "policy.toml").write_text(tuned["policy"])
    ours, asked = tuned["replay"], ["--policy", policy, "--since", tuned["replay"]["since"], "--json"]
    theirs = json.loads(turnwatch("replay", server.source, *asked, env=server.env).stdout)
    assert [change["after"] for change in ours["changes"]] == ["human_review"]
    assert (ours["changes"], ours["reviews"]) == (theirs["sessions"], theirs["reviews"])


def test_a_download_keeps_what_was_applied_since_the_page_opened(visit, server, tmp_path):
    page = visit(role="analyst", tenant=None, at="tuning?days=7")
    page.get_by_label("Warn").fill("0.1")
    expect(page.get_by_role("row", name="resumed")).to_be_visible()
    newer = tmp_path / "newer.toml"
    newer.write_text((server.folder / "policy.toml").read_text() + '[tools.newer]\ntier = "high"\n')
    analyst = server.client("analyst")
    before = analyst.ask("GET", "/v1/tuning")["policy_version"]
    turnwatch("policy", "apply", newer, env=server.env)
    wait_until(lambda: analyst.ask("GET", "/v1/tuning")["policy_version"] != before)
    with page.expect_download() as download:
        button(page, "Download the policy").click()
    policy = tomllib.loads(download.value.path().read_text())
    assert (policy["thresholds"]["warn"], policy["tools"]["newer"]) == (0.1, {"tier": "high"})
