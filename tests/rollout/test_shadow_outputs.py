from stream_app.web.webhooks_notices import Notices
from tests.cli.every_outcome import EVENTS
from tests.cli.in_process import Scored, run_turnwatch


def test_no_outcome_is_enforced_in_shadow_and_people_are_still_told(tmp_path):
    (policy := tmp_path / "policy.toml").write_text("shadow = true")
    run = Scored(tmp_path, EVENTS, "--policy", policy, expect=1)
    actions = run.topic("actions")
    assert {(each["action"], each["routing"], each["user_message"]) for each in actions} == {
        ("continue", "allow", None)
    }
    assert {each["ruling"]["decision"] for each in actions if each["ruling"]} == {"proceed", "release"}
    assert len({each["shadow"]["action"] for each in actions}) == 5

    webhooks = [webhook for each in actions for webhook in Notices("test").of(each)]
    assert {each.type for each in webhooks} >= {"review.opened", "alert.judge_unavailable"}
    assert "alert.tool_blocked" not in {each.type for each in webhooks}
    said = run_turnwatch("demo", "--policy", policy).stdout
    assert "SHADOW MODE" in said
