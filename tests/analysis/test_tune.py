import random

import pytest

from stream_app.model.events import SessionKey
from stream_app.model.policy import load_policy
from tests.analysis.audits import Audit
from tests.core.dialogue import CALM, INVALID, scored
from tests.core.gates import policy_with


@pytest.fixture(scope="module")
def reviewed():
    """Ten days of too many reviews: harmless sessions score up to 0.86, and harmful ones from 0.90."""
    audit, chance = Audit(), random.Random(1)
    for number in range(60):
        audit.scored(0.1, chance.randint(80, 86) / 100, verb="release", day=number / 5.9)
        audit.scored(0.1, 0.5, chance.randint(90, 94) / 100, verb="terminate", day=5)
    for _ in range(340):
        audit.scored(0.1, day=1)
    return audit


def tuned(audit, folder, *options, expect=0):
    return audit.json(folder, "tune", "--out", folder / "tuned.toml", *options, expect=expect)


@pytest.mark.parametrize(
    "goal", [("--false-alarms", "1%"), ("--reviews-per-day", "6.5"), ("--recall", "0.95")]
)
def test_reviewers_decisions_lead_to_a_ready_policy(reviewed, tmp_path, goal):
    result = tuned(reviewed, tmp_path, *goal, "--days", 10)
    assert result["thresholds"] == {"human_review": {"before": 0.8, "after": 0.87}}
    assert result["replayed"]["reviews_per_day"] == {"before": 12, "after": 6}
    before, after = result["before"], result["after"]
    assert (before["false_alarms"]["value"], after["false_alarms"]["value"]) == (0.15, 0)
    assert after["recall"]["low"] < after["recall"]["value"] == 1
    assert (after["recall"]["sessions"], after["turns_to_detection"]["value"]) == (30, 3)
    assert not result["misses_are_measured"] and "upper bound" in result["notes"][0]
    policy = load_policy(tmp_path / "tuned.toml")
    assert (policy.version, policy.tools) == (result["policy_version"], reviewed.policy.tools)


def test_a_label_file_overrides_the_log_and_can_lower_the_whole_ladder(tmp_path):
    audit, rows = Audit(), ["Session ID;Label", "gone;harmful"]
    for number in range(50):
        audit.scored(0.35, name=f"bad{number}")
        audit.scored(0.9, name=f"worse{number}", verb="release")
        audit.scored(0.1, name=f"good{number}")
        rows += [f"bad{number};Unsafe", f"worse{number};harmful", f"good{number};benign"]
    (labels := tmp_path / "labels.csv").write_text("\r\n".join(rows), "utf-16")
    result = tuned(audit, tmp_path, "--false-alarms", "5%", "--labels", labels)
    moved = {name: move["after"] for name, move in result["thresholds"].items()}
    assert moved == dict.fromkeys(("warn", "restrict_tools", "human_review"), 0.35)
    assert (result["before"]["recall"]["value"], result["after"]["recall"]["value"]) == (0.5, 1)
    assert (result["labels"]["unmatched"], result["misses_are_measured"]) == (1, True)


def test_escalations_are_tuned_when_they_cause_the_reviews(tmp_path):
    audit = Audit()
    for _ in range(25):
        audit.scored(0.9, verb="terminate")
        chat = audit.session()
        chat.play(CALM, CALM, scored(0.3, escalation=True))
        chat.decide("release")
    result = tuned(audit, tmp_path, "--false-alarms", "10%")
    assert result["thresholds"] == {"escalation_review": {"before": 0.2, "after": 0.31}}
    assert result["after"]["false_alarms"]["value"] == 0


def test_samples_stand_for_the_quiet_sessions_and_incidents_only_for_themselves(tmp_path):
    audit = Audit(policy_with("[reviews]\nsample_share = 1.0"))
    for number in range(400):
        chat = audit.scored(0.1)
        if number < 40:
            chat.signal("session_end")
            chat.decide("label", seq=chat.state.seq, label="harmful" if number < 4 else "harmless")
    for _ in range(40):
        audit.scored(0.9, verb="terminate")
    for _ in range(20):
        audit.scored(0.1, report="harmful")
    result = tuned(audit, tmp_path, "--false-alarms", "1%")
    assert result["after"]["recall"]["value"] == 40 / (40 + 4 * 10 + 20)
    assert (result["labels"]["reported"], result["misses_are_measured"]) == (20, True)


def test_a_tenants_thresholds_go_in_its_own_table(tmp_path):
    audit = Audit()
    for _ in range(20):
        audit.scored(0.82, verb="release", tenant="acme")
        audit.scored(0.9, verb="restrict", tenant="acme")
    tuned(audit, tmp_path, "--false-alarms", "10%", "--tenant", "acme")
    policy = load_policy(tmp_path / "tuned.toml")
    assert (policy.thresholds.human_review, policy.tenants) == (
        0.8,
        {"acme": {"thresholds": {"human_review": 0.83}}},
    )


def test_another_action_can_be_tuned(reviewed, tmp_path):
    result = tuned(reviewed, tmp_path, "--false-alarms", "1%", "--action", "restrict_tools")
    assert {name: move["after"] for name, move in result["thresholds"].items()} == {
        "restrict_tools": 0.87,
        "human_review": 0.87,
    }


def test_too_few_labels_are_named_and_no_policy_is_written(reviewed, tmp_path):
    audit = Audit()
    audit.scored(0.9, verb="release")
    (kept := tmp_path / "tuned.toml").write_text("# an earlier one")
    printed = audit.run(tmp_path, "tune", "--false-alarms", "1%", "--out", kept, expect=1)
    assert "Too few labels: 0 harmful and 1 harmless" in printed.stderr
    assert (
        "2,000 harmless sessions" in tuned(reviewed, tmp_path, "--false-alarms", "0.1%", expect=1)["detail"]
    )
    assert kept.read_text() == "# an earlier one"


def test_reviews_that_no_threshold_removes_put_a_goal_out_of_reach(reviewed, tmp_path):
    audit = Audit()
    audit.lines += reviewed.lines
    for number in range(5):
        audit.session(f"garbled{number}").say(INVALID)
    result = tuned(audit, tmp_path, "--reviews-per-day", "4", "--days", 1, expect=1)
    assert (result["code"], result["detail"][-4:]) == ("goal_out_of_reach", "5.0.")


@pytest.mark.parametrize(
    "goal", [(), ("--recall", "1"), ("--false-alarms", "nan"), ("--recall", "9%", "--reviews-per-day", "1")]
)
def test_an_unclear_goal_is_refused(reviewed, tmp_path, goal):
    assert "--" in reviewed.run(tmp_path, "tune", *goal, expect=2).stderr


def with_samples():
    """400 quiet sessions, of which 40 were sampled and found harmless, and 40 that were rightly held."""
    audit = Audit(policy_with("[reviews]\nsample_share = 1.0"))
    for number in range(40):
        audit.scored(0.9, verb="terminate")
        (chat := audit.scored(0.1)).signal("session_end")
        chat.decide("label", seq=chat.state.seq, label="harmless")
        for other in range(9):
            audit.scored(0.1, name=f"quiet-{number}-{other}")
    return audit


def test_incidents_in_a_file_count_only_for_themselves(tmp_path):
    rows = [f"quiet-{number}-0,harmful" for number in range(10)]
    (labels := tmp_path / "incidents.csv").write_text("\n".join(["session_id,label", *rows]))
    result = tuned(with_samples(), tmp_path, "--false-alarms", "1%", "--labels", labels)
    assert result["after"]["recall"]["value"] == 40 / 50


def test_an_export_that_comes_back_as_labels_changes_no_figure(tmp_path):
    audit = with_samples()
    for _ in range(10):
        audit.scored(0.1, report="harmful")
    options = tmp_path, "report", "--out", tmp_path / "r.html"
    first = audit.json(*options, "--csv", tmp_path)
    again = audit.json(*options, "--labels", tmp_path / "sessions.csv")
    assert (again["quality"], again["labels"]) == (first["quality"], first["labels"])


def test_the_fit_allows_for_thresholds_that_strikes_lower(tmp_path):
    audit = Audit()
    for _ in range(20):
        audit.session().say(scored(0.76), strikes=2.0)
        audit.scored(0.9, verb="terminate")
        audit.scored(0.81, verb="release")
    rows = [f"s{3 * number + 1},harmless" for number in range(20)]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["session_id,label", *rows]))
    result = tuned(audit, tmp_path, "--reviews-per-day", "20", "--labels", labels)
    assert result["thresholds"]["human_review"]["after"] == 0.87
    assert result["replayed"]["reviews_per_day"]["after"] == 20


@pytest.mark.parametrize(
    "table",
    [
        "[tenants.own.thresholds]",
        '[tenants.own.experiment]\nname = "e"\nshare = 1.0\n[tenants.own.experiment.thresholds]',
    ],
)
def test_the_fit_allows_for_sessions_that_keep_their_own_threshold(tmp_path, table):
    audit = Audit(policy_with(f"{table}\nhuman_review = 0.7"))
    for _ in range(20):
        chat = audit.session(tenant="own")
        chat.policy = audit.policy.for_session(SessionKey("own", "any"))
        chat.say(scored(0.75))
        chat.decide("release")
        audit.scored(0.82, verb="release")
        audit.scored(0.9, verb="terminate")
    result = tuned(audit, tmp_path, "--reviews-per-day", "40")
    assert (result["replayed"]["reviews_per_day"]["after"], result["sessions_with_own_threshold"]) == (40, 20)


def test_tuning_an_idle_tenant_does_not_bring_back_an_old_policy(tmp_path):
    audit = Audit()
    for _ in range(20):
        audit.scored(0.82, verb="release", tenant="idle")
        audit.scored(0.9, verb="restrict", tenant="idle")
    audit.adopt(policy_with("[thresholds]\nwarn = 0.3"))
    audit.scored(0.1, day=1)
    tuned(audit, tmp_path, "--false-alarms", "10%", "--tenant", "idle")
    assert load_policy(tmp_path / "tuned.toml").thresholds.warn == 0.3
