"""The routes that rest on the audit, on both engines."""

import asyncio
import tomllib

import psutil
import pytest

from stream_app.audit.keys import Keyring
from stream_app.cli.audit_source import recorded_in
from stream_app.model.environment import from_environment
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import policy_from_toml
from stream_app.model.settings import load_settings
from stream_app.web.desk.kept import Days
from stream_app.web.desk.period import Period
from tests.serve.conftest import serving
from tests.serve.test_api import DRAFT
from tests.support.commands import SECRET, turn
from tests.support.deployment import wait_until


@pytest.fixture
def analyst(server, tenant):
    return server.client("analyst", tenant=tenant)


def figures(client, decisions):
    def caught_up():
        found = client.get("/v1/overview").json().get("figures")
        return found and found["is_complete"] and found["decisions"] >= decisions and found

    return wait_until(caught_up, "the overview")


def found(client, **params):
    return [each["session_id"] for each in client.ask("GET", "/v1/sessions", params=params)["sessions"]]


def test_a_tenant_sees_its_own_traffic_and_no_other(server, gateway, analyst, tenant):
    server.client("gateway", tenant=f"not-{tenant}").event(turn("Alpha-other", "risk=0.99", actor_id="ann"))
    gateway.event(turn("Alpha-1", "risk=0.5", actor_id="ann"))
    gateway.event(turn("Alpha-1", "risk=0.1"))
    gateway.event(DRAFT | {"answer": "confidence=0.1"})
    shown = figures(analyst, 3)
    assert (shown["sessions"], shown["actions"]) == (2, {"warn": 2, "continue": 1})
    assert (sum(hour["decisions"] for hour in shown["steps"]), shown["risk_scores"][10]) == (3, 1)
    assert (shown["judge"]["asked"], shown["judge"]["cost"], shown["damaged_records"]) == (4, None, None)
    assert [alarm["name"] for alarm in shown["alarms"] if alarm["raised"]] == ["answers_escalated"]

    assert found(analyst) == ["s", "Alpha-1"]
    assert [found(analyst, **asked) for asked in ({"q": "alph"}, {"q": "ann"}, {"action": "warn"})] == [
        ["Alpha-1"]
    ] * 3
    (row,) = analyst.ask("GET", "/v1/sessions", params={"q": "Alpha-1"})["sessions"]
    assert (row["score"], row["peak_score"]) == (0.1, 0.5)
    wait_until(lambda: "Alpha-other" in found(server.client("analyst"), q="alph"))
    for path in ("/v1/overview", "/v1/sessions", "/v1/tuning", "/v1/lag"):
        analyst.ask("GET", path, 403, params={"tenant": f"not-{tenant}"})
        gateway.ask("GET", path, 403)
    for path in ("/v1/overview", "/v1/sessions", "/v1/tuning"):
        server.client("analyst", queues=["safety"]).ask("GET", path, 403)


def test_search_lists_the_latest_to_have_input_and_not_the_latest_to_start(gateway, analyst):
    for name in ("long", "b", "c", "d", "long"):
        gateway.event(turn(name))
    figures(analyst, 5)
    assert found(analyst, limit=2) == ["long", "d"]


def test_tuning_replays_and_gives_a_policy_that_loads(server, gateway, analyst, reviewer, tenant):
    for name, score in (("low", 0.3), ("near", 0.75), ("held", 0.85)):
        gateway.event(turn(name, f"risk={score}"))
    figures(analyst, 3)
    assert analyst.ask("POST", "/v1/tuning", json={"thresholds": {}})["replay"]["changes"] == []
    moved = {"thresholds": {"human_review": 0.72}}
    tuned = analyst.ask("POST", "/v1/tuning", json=moved)
    assert [(each["session_id"], each["after"]) for each in tuned["replay"]["changes"]] == [
        ("near", "human_review")
    ]
    assert tuned["replay"]["reviews"]["all"] == {"before": 1, "after": 2}
    assert tomllib.loads(tuned["policy"]) == {"tenants": {tenant: moved}}

    whole = policy_from_toml(server.client("admin").ask("POST", "/v1/tuning", json=moved)["policy"])
    assert (whole.thresholds.human_review, whole.tools["send_payment"].approvers) == (0.72, 2)
    assert analyst.ask("GET", "/v1/tuning")["thresholds"]["human_review"] == 0.8
    for bad in ({"warn": 0.9}, {"unknown": 0.5}, {"warn": "0.5"}):
        analyst.ask("POST", "/v1/tuning", 422, json={"thresholds": bad})
    reviewer.ask("POST", "/v1/tuning", 403, json=moved)


async def test_a_week_is_followed_until_nobody_asks_about_it(server, gateway, monkeypatch):
    gateway.event(turn("s"))
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    source = recorded_in(None if server.deployment else server.source, load_settings())
    period = Period(Days.WEEK, source, Keyring(SECRET), from_environment(JudgeSettings).prices)
    following = asyncio.create_task(period.follow())
    async with asyncio.timeout(60):
        while not (await period.figures(None)).decisions:
            await asyncio.sleep(0.05)
        assert not following.done()
        period.asked_at_ms -= 2 * 3_600_000
        await following


def test_lag_counts_what_waits_for_the_judge(server, gateway):
    admin, server.judge.delay_s = server.client("admin"), 1
    for _ in range(3):
        gateway.event(turn("s"), 202, wait=0)
    assert admin.ask("GET", "/v1/lag")["inputs"] >= 2
    server.judge.delay_s = 0
    wait_until(lambda: admin.ask("GET", "/v1/lag")["inputs"] == 0)


def test_the_audits_reader_comes_back_and_ends_with_its_server(request, tmp_path):
    with serving("embedded", request, tmp_path) as server:
        gateway, analyst = server.client("gateway"), server.client("analyst")
        figures(analyst, 0)
        (reader,) = psutil.Process(server.process.process.pid).children()
        reader.kill()
        wait_until(lambda: analyst.get("/v1/overview").status_code == 503, "the outage to show")
        assert gateway.event(turn("s"))["action"] == "continue"
        figures(analyst, 1)
        (reader,) = psutil.Process(server.process.process.pid).children()
        server.process.kill()
        wait_until(lambda: not reader.is_running() or reader.status() == psutil.STATUS_ZOMBIE)
