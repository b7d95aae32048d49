"""Strikes between sessions, in files, in a data folder and on Kafka."""

import json

import pytest

from stream_app.kafka.topics import partition_of
from tests.cli.in_process import Scored, run_turnwatch
from tests.embedded.live import ladder, run_live, shift_clock
from tests.support.commands import turn
from tests.support.deployment import Deployment, wait_until
from tests.support.server import Server

ANA = {"actor_id": "ana"}


def test_a_file_gives_strikes_in_its_own_order_and_replay_can_weigh_them_anew(tmp_path):
    events = [
        turn("before", "risk=0.36 delay=0.2", **ANA),
        turn("ended", "risk=0.99 delay=0.2", **ANA),
        turn("after", "Hello", **ANA),
        turn("after", "risk=0.36"),
        turn("stranger", "risk=0.36", actor_id="ben"),
        turn("elsewhere", "risk=0.36", tenant="acme", **ANA),
    ]
    run = Scored(tmp_path, events)
    assert [name for name in ("before", "after", "stranger", "elsewhere") if "warn" in run.ladder(name)] == [
        "after"
    ]

    (lenient := tmp_path / "lenient.toml").write_text("strikes.tighten_by = 0.01")
    replays = (
        run_turnwatch("replay", run.out, *options, "--json") for options in ((), ("--policy", lenient))
    )
    assert [json.loads(each.stdout)["changed"] for each in replays] == [0, 1]


@pytest.mark.parametrize(("days", "action"), [(0, "warn"), (7, "continue")])
async def test_a_strike_returns_from_the_audit_with_its_age(tmp_path, monkeypatch, days, action):
    await run_live(tmp_path, turn("ended", "risk=0.99", **ANA))
    for path in tmp_path.glob("store.sqlite*"):
        path.unlink()
    shift_clock(monkeypatch, days)
    await run_live(tmp_path, turn("next", "risk=0.36", **ANA))
    assert ladder(tmp_path, "next") == [action]


def test_strikes_cross_workers_outlive_redis_and_go_when_overturned(kafka, redis_url, prefix, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("tenants.trial.shadow = true")
    names = (f"s{n}" for n in range(10_000))
    with (
        Deployment(kafka, redis_url, prefix, tmp_path, {"TURNWATCH_POLICY": str(policy)}) as deployment,
        Server(tmp_path, {}, deployment) as server,
    ):
        deployment.start_worker().ready()
        gateway, reviewer = server.client("gateway"), server.client("reviewer")

        def thresholds(**fields):
            """Of a new session on each partition."""
            fresh = (next(name for name in names if partition_of(name, 3) == home) for home in range(3))
            found = (gateway.event(turn(name, "risk=0.36", **ANA, **fields)) for name in fresh)
            return {(each["shadow"] or each)["threshold_applied"] for each in found}

        def after_losing_redis():
            deployment.empty_redis()
            wait_until(lambda: reviewer.get("/v1/reviews").status_code == 200, "every partition")
            return thresholds()

        ended = gateway.event(turn("ended", "risk=0.99", **ANA))
        assert thresholds() == after_losing_redis() == {0.35}
        reviewer.decide(ended["reviews"][0]["id"], "restrict")
        gateway.event(turn("ended", "risk=0.36"))
        own = [
            each["decision"]["facts"] for each in deployment.events("audit") if each["session_id"] == "ended"
        ]
        assert {facts["strikes"] for facts in own} == {0}

        reviewer.decide(ended["reviews"][0]["id"], "release", seen_seq=3)
        assert thresholds() == after_losing_redis() == {0}

        gateway.event(turn("ended", "risk=0.99", tenant="trial", **ANA))
        assert thresholds(tenant="trial") == {0.35}
        policy.write_text("shadow = false")
        deployment.run("policy", "apply", policy)
        for worker in deployment.workers:
            worker.wait_for_log("policy_in_force", 2)
        assert thresholds(tenant="trial") == {0}
        assert json.loads(deployment.run("replay", "kafka", "--json").stdout)["changed"] == 0
