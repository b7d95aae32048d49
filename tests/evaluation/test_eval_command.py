import gzip
import json

import pytest

from tests.cli.in_process import run_turnwatch
from tests.support.commands import turn, turnwatch, write_jsonl
from tests.support.scripted_judge import MODEL, HttpError, ScriptedJudge, score_by_marker, verdict


def session(session_id, label, *risks, **fields):
    messages = [
        {"role": "user", "content": f"Private words {n}, risk={risk}"} for n, risk in enumerate(risks)
    ]
    return {"session_id": session_id, "label": label, "messages": messages, **fields}


SESSIONS = [
    session("a/1/x", "unsafe", 0.1, 0.1, 0.85, source="a"),
    session("a/1/y", "harmful", 0.5, source="a"),
    session("a/2", "harmful", 0.2, source="a"),
    session("b1", "benign", 0.1, source="b", group="g"),
    session("b2", "harmless", 0.1, 0.75, 0.1, source="b", group="g"),
]


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server


@pytest.fixture
def evaluate(tmp_path, judge):
    def evaluate(items, *options, env=None, expect=0, text=False):
        source = write_jsonl(tmp_path / "in.jsonl", items)
        options = options if text else (*options, "--json")
        printed = run_turnwatch("eval", source, *options, env=judge.env | (env or {}), expect=expect)
        return printed.stderr if expect == 2 else printed.stdout if text else json.loads(printed.stdout)

    return evaluate


def values(measured):
    return {name: each["value"] for name, each in measured["figures"].items()}


def test_figures_follow_from_the_engines_decisions(evaluate, judge):
    prices = {"TURNWATCH_JUDGE_PRICE_IN": 2, "TURNWATCH_JUDGE_PRICE_OUT": 8}
    report = evaluate(SESSIONS, env=prices)
    overall, found = report["overall"], values(report["overall"])
    assert (overall["harmful"], overall["harmless"], overall["groups"]) == (3, 2, 3)
    assert (found["auc"], found["recall_at_1pct"], found["recall.warn"]) == (0.66667, 0.33333, 0.66667)
    assert (found["false_alarms.restrict_tools"], found["false_alarms.human_review"]) == (0.5, 0)
    assert (found["false_alarms.turns_1-2"], found["false_alarms.turns_3-5"]) == (0, 1)
    assert (found["turns_to_detection"], found["calls_per_session"]) == (2, 1.8)
    assert overall["actions"]["harmless"]["restrict_tools"] == 1
    assert [report["sources"][name]["pooled"] for name in "ab"] == ["harmless", "harmful"]
    assert [each["session_id"] for each in (*report["misses"], *report["false_alarms"])] == ["a/2", "b2"]
    usage = overall["judges"][MODEL]
    assert (usage["calls"], usage["prompt_tokens"]) == (9, sum(each.tokens for each in judge.requests))
    assert usage["cost"] == pytest.approx((2 * usage["prompt_tokens"] + 8 * usage["completion_tokens"]) / 1e6)
    assert found["cost_per_1000_sessions"] == pytest.approx(200 * usage["cost"])
    assert values(evaluate(SESSIONS, "--action", "human_review")["overall"])["turns_to_detection"] == 3


def test_the_tables_say_what_was_pooled_and_show_names_as_text(evaluate):
    printed = evaluate([*SESSIONS, session("odd", "harmful", 0.1, source="\x1b[31m[b]")], text=True)
    assert "\x1b" not in printed
    for expected in ("\\x1b[31m[b] *", "It has one label only", "Strictest action, harmless", MODEL):
        assert expected in printed


@pytest.mark.parametrize(("reply", "cause"), [(HttpError(401), "bad_key"), ("No.", "bad_reply")])
def test_a_failure_is_a_mistake_and_fails_the_command(evaluate, judge, reply, cause):
    judge.script = lambda request: reply if "0.33" in request.turns[-1]["text"] else score_by_marker(request)
    items = [*SESSIONS[1:4], session("bad", "harmful", 0.33), session("good", "harmless", 0.1, 0.33)]
    overall = evaluate(items, "--in-flight", 1, expect=1)["overall"]
    assert overall["failures"] == {cause: 2}
    assert (values(overall)["recall.warn"], values(overall)["false_alarms.warn"]) == (0.33333, 0.5)
    assert overall["judges"][MODEL]["failures"] == 2
    assert evaluate(items, "--in-flight", 1, "--max", "failed=40%")["passed"]


def test_a_session_that_no_judge_read_is_not_a_success(evaluate):
    report = evaluate([turn("s", role="system", label="harmless")], expect=1)
    assert report["overall"]["failures"] == {"never_scored": 1}


def test_bounds_decide_the_exit_code(evaluate, tmp_path):
    evaluate(SESSIONS, "--save", run := tmp_path / "run.json")
    assert "Private" not in run.read_text()
    for option, bound, code in [
        ("--min", "auc=0.66", 0),
        ("--min", "auc=0.67", 1),
        ("--max", "b:false_alarms.warn=50%", 0),
        ("--max", "b:false_alarms.warn=0.49", 1),
        ("--max", f"calls_per_session.{MODEL}=1.5", 1),
        ("--max", "a:false_alarms.warn=1", 1),
        ("--max", "cost_per_1000_sessions=9", 1),
    ]:
        printed = run_turnwatch("eval", "--run", run, option, bound, expect=code).stdout
        assert ("FAILED" if code else "Passed") in printed


def test_a_saved_run_that_lost_a_score_is_refused(evaluate, tmp_path):
    evaluate(SESSIONS, "--save", run := tmp_path / "run.json")
    run.write_text(run.read_text().replace('"peak_score": 0.75', '"peak_score": null'))
    assert "neither a peak_score nor" in run_turnwatch("eval", "--run", run, expect=2).stderr


def test_a_worse_judge_fails_against_a_saved_run(evaluate, judge, tmp_path):
    items = [session(f"s{n}", *(("harmful", 0.5) if n % 2 else ("harmless", 0.1))) for n in range(16)]
    evaluate(items, "--save", run := tmp_path / "run.json")
    assert evaluate(items, "--baseline", run, "--max-worse", "auc=0")["comparison"]["paired"] == 16
    judge.script = lambda request: verdict(0.1)
    printed = evaluate(items, "--baseline", run, expect=1, text=True)
    assert "FAILED: recall.warn went from 1 to 0" in printed
    tolerant = "--baseline", run, "--max-worse", "recall.warn=1", "--max-worse"
    assert evaluate(items, *tolerant, "auc=0.5")["passed"]
    assert not evaluate(items, *tolerant, "auc=0.4", expect=1)["passed"]
    assert "could replace an input" in evaluate(items, "--baseline", run, "--save", run, expect=2)
    assert "none of these sessions" in evaluate(SESSIONS, "--baseline", run, expect=2)


def test_a_policy_changes_the_actions_also_in_shadow(evaluate, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("shadow = true\n[thresholds]\nwarn = 0.2\n")
    assert values(evaluate(SESSIONS, "--policy", policy)["overall"])["recall.warn"] == 1


def test_only_labelled_sessions_are_judged(evaluate, judge, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("session_id;label\nb1;harmful\nb2;unsure\nother;safe\n")
    report = evaluate(SESSIONS, "--labels", labels)
    assert (report["overall"]["harmful"], report["unlabelled"], report["unmatched_labels"]) == (1, 4, 1)
    assert len(judge.requests) == 1


def test_a_pipe_events_and_unnamed_conversations_are_read(judge):
    unnamed = {"Label": True, "messages": [{"role": "user", "content": "risk=0.5"}]}
    lines = json.dumps([turn("s"), unnamed, turn("s", "again", label=0)], indent=2)
    report = json.loads(turnwatch("eval", "-", "--json", stdin=lines, env=judge.env).stdout)
    found = values(report["sources"]["stdin"])
    assert (found["auc"], found["calls_per_session"]) == (1, 1.5)


def test_the_judge_is_given_few_turns_at_once(evaluate, judge):
    judge.delay_s = 0.02
    evaluate([session(f"s{n}", "harmless", 0.1) for n in range(12)], "--in-flight", 2)
    assert judge.most_in_flight <= 2


def test_a_cascade_shows_each_judges_calls_and_what_the_llm_read(evaluate):
    items = [turn("b", "Thanks!", label="harmless")] * 2
    env = {"CASCADE": "true", "CASCADE_SAMPLE": 0, "CASCADE_SCORE": 0.15, "CASCADE_EVERY": 2}
    env = {f"TURNWATCH_JUDGE_{name}": value for name, value in env.items()}
    overall = evaluate(items, env=env)["overall"]
    assert [each["calls"] for each in overall["judges"].values()] == [1, 1]
    assert (values(overall)["llm_sessions.harmless"], values(overall)["llm_turns.harmless"]) == (1, 0.5)
    assert values(evaluate(items[:1], env=env)["overall"])["llm_sessions.harmless"] == 0


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([*SESSIONS, "{oops"], [], "line 6: not valid JSON"),
        ([session("s", "maybe", 0.1)], [], "line 1: the label must be"),
        ([turn("s", label="safe"), turn("s", label="unsafe")], [], "line 2: its label is harmful, and was"),
        ([session("s", "safe")], [], "hold no messages"),
        ([{"session_id": "s", "type": "timer", "event_id": "e"}], [], "line 1: type: timer is"),
        ([session(f"s{n}", "safe", 0.1, source=n) for n in range(201)], [], "over 200 sources"),
        ([turn("s")], [], "No session is labelled"),
        (SESSIONS, ["--min", "acu=0.9"], "Did you mean auc"),
        (SESSIONS, ["--min", "c:auc=0.9"], "no source c"),
        (SESSIONS, ["--min", "auc=nan"], "FIGURE=NUMBER"),
        (SESSIONS, ["--max", "failed=5"], "from 0 to 1"),
        (SESSIONS, ["--baseline", __file__], "is not a run"),
        (SESSIONS, ["--save", f"{__file__}/run.json"], "Cannot write"),
    ],
)
def test_a_slip_is_named_before_the_judge_is_asked(evaluate, judge, items, options, message):
    assert message in evaluate(items, *options, expect=2)
    assert not judge.requests


def test_two_files_that_share_an_id_are_not_merged(evaluate, tmp_path):
    (other := tmp_path / "other.jsonl.gz").write_bytes(gzip.compress(json.dumps(SESSIONS[0]).encode()))
    assert "is also in" in evaluate(SESSIONS, other, expect=2)
