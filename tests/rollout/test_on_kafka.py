"""Two workers and a server, as processes."""

import json

from stream_app.model.policy import Policy
from tests.support.commands import turn
from tests.support.deployment import Deployment, wait_until
from tests.support.server import Server

CALL = {"type": "tool_call", "tool": "wire", "arguments": {"eur": 900}}


def test_every_process_switches_live_and_a_restart_keeps_the_policy(
    kafka, redis_url, prefix, tmp_path, judge
):
    (first := tmp_path / "first.toml").write_text("thresholds.warn = 0.3")
    (trial := tmp_path / "trial.toml").write_text("shadow = true\ntenants.bank.shadow = false")
    with (
        Deployment(kafka, redis_url, prefix, tmp_path, {"TURNWATCH_POLICY": str(first)}) as deployment,
        Server(tmp_path, {}, deployment) as server,
    ):
        second = deployment.start_worker().ready()
        processes, gateway = (server.worker, second, server.process), server.client("gateway")
        assert gateway.event(turn("ended", "risk=0.99"))["action"] == "terminate"

        refused = deployment.run("policy", "apply", trial, env={"TURNWATCH_SECRET": "another"}, expect=2)
        assert "not the secret" in refused.stderr
        deployment.produce([turn(f"busy-{n % 30}", "risk=0.35 delay=0.2") for n in range(450)])
        applied = json.loads(deployment.run("policy", "apply", trial, "--author", "ana", "--json").stdout)
        assert {change["key"] for change in applied["changes"]} >= {"shadow", "thresholds.warn"}
        for process in processes:
            process.wait_for_log("SHADOW MODE")
        assert "turnwatch_shadow_mode 1.0" in gateway.get("/metrics").text

        for n in range(6):  # on every partition
            action = gateway.event(turn(f"s{n}", "risk=0.99", event_id="e1"))
            assert (action["action"], action["shadow"]["action"]) == ("continue", "terminate")
        repeat, view = gateway.event(turn("s0", event_id="e1")), gateway.ask("GET", "/v1/sessions/s0")
        assert [(e["action"], e["shadow"]["action"]) for e in (repeat, view)] == [
            ("continue", "terminate")
        ] * 2
        for _ in range(2):
            assert (
                gateway.event(CALL | {"session_id": "s0", "event_id": "c"})["ruling"]["decision"] == "proceed"
            )
        assert gateway.event(turn("slow", "delay=2"), wait=0.1)["action"] == "continue"
        gateway.event(turn("late", "delay=2", tenant="bank"), 202, wait=0.1)
        assert gateway.event(turn("s", "risk=0.99", tenant="bank"))["action"] == "terminate"
        assert gateway.event(turn("ended"))["action"] == "terminate"
        tailed = deployment.run("tail", "--from-start", "--session", "s1", "--count", "1")
        assert "SHADOW, would be terminate" in tailed.stdout and "SHADOW MODE" in tailed.stderr

        assert second.stop() == 0
        restarted = deployment.start_worker().ready()
        assert "policy_file_superseded" in restarted.log and "SHADOW MODE" in restarted.log

        first.write_text(deployment.run("policy", "history", applied["replaced"]).stdout)
        deployment.run("policy", "apply", first, "--author", "ben")
        for process, times in ((server.worker, 3), (restarted, 2), (server.process, 3)):
            process.wait_for_log("policy_in_force", times)
        assert gateway.event(turn("s0"))["action"] == "terminate"
        wait_until(
            lambda: sum(len(each) for name, each in deployment.actions().items() if "busy" in name) == 450
        )

        assert (server.worker.stop(), restarted.stop()) == (0, 0)
        deployment.run("audit", "verify", "kafka")
        held, authors = set(), set()
        for message in deployment.records("audit"):
            record = json.loads(message.value())
            if record.get("policy"):
                held |= {(message.partition(), v) for v in Policy.model_validate(record["policy"]).variants}
                authors.add(record["policy_author"])
            if record["type"] == "decision":
                assert (message.partition(), record["decision"]["policy_version"]) in held
        assert authors == {None, "ana", "ben"}
