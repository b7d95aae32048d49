import json
import os
import shutil
from pathlib import Path

import pytest

from stream_app.analysis.reading import Scope
from tests.analysis.audits import DAY_MS, START_MS, Audit
from tests.cli.in_process import run_turnwatch
from tests.core.dialogue import CALM, scored
from tests.core.gates import confident, policy_with, rated
from tests.support.commands import SECRET, TURNWATCH
from tests.support.deployment import WorkerProcess

STRICT = "[thresholds]\nrestrict_tools = 0.5\nhuman_review = 0.6"
LENIENT = "[thresholds]\nhuman_review = 0.99\nterminate = 1.0"
SAMPLES = Path(__file__).parents[2] / "state" / "samples"


def shifts(table):
    return {(each.before, each.after): each.decisions for each in table if each.before != each.after}


def test_it_names_what_changed_and_in_which_session():
    audit = Audit()
    audit.scored(0.1, 0.65, 0.1, name="moved")
    audit.scored(0.1, 0.9, name="same", day=2)
    replayed = audit.replay(policy_with(STRICT))
    assert (replayed.decisions, replayed.changed) == (5, 2)
    assert shifts(replayed.actions) == {("warn", "human_review"): 2}
    (change,) = replayed.sessions
    assert (change.session_id, change.turn_index, change.score, change.changed) == ("moved", 1, 0.65, 2)
    assert vars(replayed.reviews_per_day) == {"before": 0.5, "after": 1}
    assert replayed.unknown == {"decisions_after_a_first_change": 1, "reviews_nobody_saw": 1}


def test_tool_weights_and_answer_thresholds_change_rulings():
    audit = Audit()
    assert audit.session().call("edit", rated(0, 0, 0, 8, 0)) == "proceed"
    assert audit.session().draft(confident(0.6), risk_level="low") == "release"
    weights = "[tool_gate.weights]\nirreversibility = 0.0\nfinancial_impact = 0.45\n"
    replayed = audit.replay(policy_with(weights + "[answer_gate.thresholds]\nlow = 0.65"))
    assert shifts(replayed.rulings) == {("proceed", "review"): 1, ("release", "flag_for_review"): 1}
    assert (replayed.changed, shifts(replayed.actions)) == (2, {})
    assert [change.score for change in replayed.sessions] == [3.6, 0.6]


def test_a_reviewers_release_still_counts_when_the_hold_comes_earlier():
    audit = Audit()
    audit.scored(0.65, 0.9, verb="release").say()
    replayed = audit.replay(policy_with(STRICT + '\n[reviews]\nqueue = "answers"'))
    assert shifts(replayed.actions) == {("warn", "human_review"): 1}
    assert "reviews_nobody_saw" not in replayed.unknown


def test_turns_after_a_termination_are_unknown_and_not_a_flood():
    audit = Audit()
    audit.scored(0.97).play(CALM, CALM)
    replayed = audit.replay(policy_with(LENIENT.replace("human", "restrict_tools = 0.99\nhuman")))
    assert shifts(replayed.actions) == {("terminate", "warn"): 3}
    assert (replayed.unknown["sessions_cut_short"], replayed.unknown["turns_without_a_verdict"]) == (1, 2)


def test_a_call_that_was_never_scored_is_counted_as_unknown():
    audit = Audit()
    audit.session().call("lookup")
    replayed = audit.replay(policy_with(registry='[tools.lookup]\ntier = "medium"'))
    assert replayed.unknown == {"gates_without_a_score": 1}


def test_other_categories_are_flagged_as_another_prompt():
    audit = Audit()
    audit.scored(0.1, 0.1)
    candidate = policy_with('[categories.fraud]\ndescription = "Any talk of money."')
    assert audit.replay(candidate).unknown == {"verdicts_from_another_prompt": 2}


def test_a_time_range_counts_its_own_decisions_on_the_state_that_earlier_ones_left():
    audit = Audit()
    chat = audit.scored(0.65)
    for _ in range(2):
        chat.now_ms += DAY_MS
        chat.say()
    replayed = audit.replay(policy_with(STRICT), Scope(START_MS + DAY_MS, START_MS + 2 * DAY_MS))
    assert (replayed.decisions, shifts(replayed.actions)) == (1, {("warn", "human_review"): 1})


def test_a_tenant_is_replayed_alone_and_under_its_own_table():
    audit = Audit()
    for tenant in ("acme", "other", None):
        audit.scored(0.65, name="s", tenant=tenant)
    candidate = policy_with(STRICT.replace("[", "[tenants.acme."))
    assert [change.tenant for change in audit.replay(candidate).sessions] == ["acme"]
    assert audit.replay(scope=Scope(tenant="other")).decisions == 1


def test_a_trimmed_audit_is_taken_up_where_it_starts():
    audit = Audit()
    audit.scored(0.9, 0.1, 0.1)
    for _ in range(8):
        audit.scored(0.1)
    audit.adopt(audit.policy)
    del audit.lines[:2]
    replayed = audit.replay()
    assert (replayed.decisions, replayed.changed) == (10, 0)
    assert replayed.unknown == {"sessions_without_their_start": 1}


def test_a_decision_that_the_rules_would_not_make_is_found():
    audit = Audit()
    chat = audit.scored(0.9)
    chat.state = type(chat.state)(seq=1)  # as if a worker had forgotten the hold
    assert chat.say(scored(0.1)) == "continue"
    assert shifts(audit.replay().actions) == {("continue", "human_review"): 1}


def test_damage_and_a_wrong_secret_never_pass_for_no_change(tmp_path):
    audit = Audit()
    audit.scored(0.1, 0.9)
    wrong = {"TURNWATCH_SECRET": "another"}
    assert "No record has a valid signature" in audit.run(tmp_path, "replay", env=wrong, expect=2).stderr
    assert audit.json(tmp_path, "replay", "--unverified", env=wrong)["decisions"] == 2
    assert "no decisions" in audit.run(tmp_path, "replay", "--tenant", "nobody", expect=2).stderr
    audit.lines[-1] = audit.lines[-1].replace(b"0.9", b"0.1")
    assert audit.json(tmp_path, "replay", expect=1)["damaged_records"] == 1


@pytest.mark.parametrize(
    ("options", "decisions"),
    [(["--since", "2027-01-16"], 2), (["--until", "2027-01-16T10:00+01:00"], 2), (["--since", "36500d"], 3)],
)
def test_times_are_read_as_people_write_them(tmp_path, options, decisions):
    audit = Audit()
    for day in range(3):
        audit.scored(0.1, day=day)
    assert audit.json(tmp_path, "replay", *options)["decisions"] == decisions


def test_the_table_for_people_keeps_a_session_id_as_text(tmp_path):
    audit = Audit()
    audit.scored(0.65, name="\x1b[2J[red]x")
    (policy := tmp_path / "p.toml").write_text(STRICT)
    printed = audit.run(tmp_path, "replay", "--policy", policy).stdout
    assert r"\x1b[2J[red]x: warn -> human_review at turn 0, score 0.65" in printed
    assert "1 new review that no reviewer saw" in printed


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_every_stored_format_replays_with_no_difference(tmp_path, sample):
    shutil.copy(sample / "audit.jsonl", tmp_path)
    replayed = json.loads(
        run_turnwatch("replay", tmp_path, "--json", env={"TURNWATCH_SECRET": SECRET}).stdout
    )
    assert (replayed["decisions"] > 20, replayed["changed"]) == (True, 0)


def test_a_move_into_shadow_does_not_read_as_no_change(tmp_path):
    audit = Audit()
    audit.scored(0.1, 0.9, 0.1)
    (policy := tmp_path / "shadow.toml").write_text("shadow = true")
    said = audit.run(tmp_path, "replay", "--policy", policy).stdout
    assert "not enforced: 0 decisions before, 3 after" in said
    assert "1 decision after a first change" in said


def test_approvals_that_shadow_never_opened_are_seen_by_nobody():
    audit = Audit(policy_with("shadow = true"))
    audit.session().call("mail")
    replayed = audit.replay(policy_with())
    assert (vars(replayed.in_shadow), replayed.unknown) == (
        {"before": 1, "after": 0},
        {"reviews_nobody_saw": 1},
    )


@pytest.mark.parametrize(("span", "days"), [(0.25, 1), (10, 10)])
def test_a_copied_audit_counts_its_days_and_a_run_as_one(tmp_path, span, days):
    audit = Audit()
    audit.scored(0.9)
    audit.scored(0.9, day=span)
    assert audit.json(tmp_path, "replay")["days"] == days


def test_a_follower_with_the_wrong_secret_says_so_at_once(tmp_path):
    audit = Audit()
    audit.scored(0.9)
    audit.run(tmp_path, "replay")
    env = os.environ | {"TURNWATCH_SECRET": SECRET[::-1]}
    follower = WorkerProcess([*TURNWATCH, "replay", str(tmp_path), "--follow"], env, tmp_path / "follow.log")
    try:
        follower.wait_for_log("Records are being left out")
        assert follower.stop() == 1
    finally:
        follower.kill()
