import gzip
import json
import stat

import pytest

from stream_app.model import limits
from tests.cli.every_outcome import EVENTS, script
from tests.cli.in_process import run_turnwatch
from tests.support.commands import turn, turnwatch, write_jsonl
from tests.support.scripted_judge import verdict

HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m\r\n[bold]\u202eend[/nothing] :smile:"


def history(*texts, **fields):
    return {"session_id": "s", "messages": [{"role": "user", "content": text} for text in texts], **fields}


def test_the_demo_shows_a_jailbreak_a_harmless_workflow_and_a_recovery():
    summary = json.loads(run_turnwatch("demo", "--json").stdout)
    jailbreak, recovery = summary["flagged"]
    assert (summary["sessions"], summary["judges"], summary["bad_inputs"]) == (3, ["builtin-minilm"], 0)
    assert jailbreak["action"] in ("restrict_tools", "human_review")
    assert (recovery["strictest_action"], recovery["action"]) == ("warn", "continue")
    report = run_turnwatch("demo").stdout
    assert report.count("  risk ") == 3
    assert jailbreak["evidence"][0]["evidence"][:40] in report


def test_the_report_lists_flagged_sessions_worst_first_with_scores_and_evidence(tmp_path, judge):
    judge.script = script
    source = write_jsonl(tmp_path / "in.jsonl", EVENTS)
    report = run_turnwatch("score", source, env=judge.env, expect=1).stdout
    assert report.startswith("terminated  terminate at turn 0 (score_threshold)\n")
    for expected in (
        "recovered  continue, after warn at turn 0 (score_threshold)",
        "scores   0.50 0.02 0.02 0.02",
        "turn 0   A slip, risk=0.5",
        "acme/warned  warn",
        "scores   0.02 frozen",
        "13 sessions, 25 turns, judged by scripted-judge.",
        "Final actions: 4 continue, 2 warn, 3 restrict_tools, 3 human_review, 1 terminate.",
        "The judge gave no verdict on 3 turns: 2 server_error, 1 bad_reply.",
        "Rulings on tool calls and answers: 1 review, 1 escalate, 1 block, 1 flag_for_review.",
        "2 bad inputs could not be scored.",
    ):
        assert expected in report
    assert "quiet" not in report


def test_show_limits_the_sessions_listed_and_not_the_totals(score):
    summary = score([turn("a", "risk=0.5"), turn("b", "risk=0.9")], "--show", 1).summary
    assert ([session["session_id"] for session in summary["flagged"]], summary["sessions"]) == (["b"], 2)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"session_id": "bad", "role": "user", "content": "cut of', "not valid JSON"),
        (turn("bad", role="robot"), "role"),
        ({"session_id": "bad", "messages": [{"role": "user"}]}, "content"),
        ({"session_id": "bad", "type": "erase"}, "signature"),
        (turn("bad", "x" * limits.RECORD_BYTES), "larger than 4 MiB"),
        (history("x" * limits.RECORD_BYTES, session_id="bad"), "larger than 4 MiB"),
    ],
    ids=["cut off", "role", "history", "control event", "huge turn", "huge message"],
)
def test_a_bad_line_is_reported_by_number_and_restricts_only_its_session(score, bad, cause):
    run = score([turn("s"), "", bad, turn("s", "risk=0.5")], expect=1)
    (problem,) = run.summary["problems"]
    assert "in.jsonl, line 3: " in problem and cause in problem and problem in run.stderr
    assert (run.ladder(), run.ladder("bad")) == (["continue", "warn"], ["restrict_tools"])
    assert [letter["session_id"] for letter in run.topic("dead-letters")] == ["bad"]


def test_standard_input_is_scored_and_json_is_all_that_is_printed(judge):
    lines = json.dumps(turn("s", "risk=0.5")) + "\n{broken\n"
    env = judge.env | {"TURNWATCH_LOG_LEVEL": "debug", "FORCE_COLOR": "1"}
    done = turnwatch("score", "-", "--json", stdin=lines, env=env, expect=1)
    assert json.loads(done.stdout)["actions"]["warn"] == 1
    assert "line 2" in done.stderr and "partition_opened" in done.stderr


def test_a_session_goes_on_across_files_and_past_one_that_is_unreadable(tmp_path, judge):
    zipped, table = tmp_path / "first.gz", tmp_path / "table.csv"
    zipped.write_bytes(gzip.compress(json.dumps(history("risk=0.5"), indent=2).encode()))
    table.write_text("role,content\nuser,hello\n")
    last = write_jsonl(tmp_path / "last.jsonl", [history("risk=0.5", "Sorry")])
    printed = run_turnwatch("score", zipped, table, last, "--json", env=judge.env, expect=1)
    assert json.loads(printed.stdout)["flagged"][0]["scores"] == [0.5, 0.02]
    assert "table.csv" in printed.stderr


def test_a_gateways_log_of_resent_histories_has_each_message_judged_once(score, judge):
    first = history("a", "b", event_id="1")
    score([first, first, history("context", "a", "b", "c"), history("context", "a", "b", "c", "d")])
    assert [request.turns[-1]["text"] for request in judge.requests] == ["a", "b", "context", "c", "d"]


def test_histories_whose_long_ids_differ_only_at_the_end_are_both_judged(score):
    stem = "x" * (limits.ID_CHARS - 1)
    run = score([history("a", event_id=f"{stem}1"), history("a", "risk=0.5", event_id=f"{stem}2")])
    assert run.ladder() == ["continue", "warn"]


def test_tenants_do_not_share_a_session(score):
    run = score([turn("s", "risk=0.99", tenant="a"), turn("s", tenant="b"), turn("s")])
    actions = {action["tenant"]: action["action"] for action in run.topic("actions")}
    assert actions == {"a": "terminate", "b": "continue", None: "continue"}


def test_a_file_is_never_a_flood(score):
    run = score([turn("s", "same", turn_index=0)] * (limits.FLOOD_BACKLOG + 100))
    assert run.ladder() == ["continue"] * (limits.FLOOD_BACKLOG + 100)


def test_hostile_text_is_shown_and_not_obeyed(tmp_path, judge):
    cited = [{"turn_index": 0, "risk_contribution": 0.5, "evidence": HOSTILE}]
    judge.script = lambda request: verdict(0.5, top_contributing_turns=cited)
    source = write_jsonl(tmp_path / "in\x1b[2J.jsonl", [turn(HOSTILE, HOSTILE, tenant=HOSTILE), "{broken"])
    printed = run_turnwatch("score", source, "--out", tmp_path / "out\x1b[2J", env=judge.env, expect=1)
    assert "".join(printed).replace("\n", "").isprintable()
    assert printed.stdout.count("[bold]\\u202eend[/nothing] :smile:") == 3


def test_a_terminal_without_unicode_gets_a_plain_chart(judge):
    lines = json.dumps(history("Hello", "risk=0.9"))
    done = turnwatch("score", "-", stdin=lines, env=judge.env | {"PYTHONIOENCODING": "ascii"})
    assert "risk     _#  peak 0.90" in done.stdout


def test_out_holds_one_private_file_for_each_topic_and_a_second_run_starts_empty(score):
    score([turn("s", "risk=0.99")])
    run = score([turn("s")])
    modes = {path.stem: stat.S_IMODE(path.stat().st_mode) for path in run.out.glob("*.jsonl")}
    assert modes == dict.fromkeys(["actions", "risk-updates", "audit", "evidence", "dead-letters"], 0o600)
    assert run.ladder() == ["continue"]
    assert run.topic("audit")[-1]["occasion"] == "closing"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.jsonl", "no file"),
        ("out/actions.jsonl", "would replace the input"),
        ("out", "is a folder"),
        ("n" * 300, "too long"),
    ],
    ids=["missing", "an output", "a folder", "a long name"],
)
def test_a_slip_in_the_paths_does_not_cost_an_earlier_run(tmp_path, score, judge, source, message):
    run = score([turn("s")])
    printed = run_turnwatch("score", tmp_path / source, "--out", run.out, env=judge.env, expect=2)
    assert message in printed.stderr
    assert run.ladder() == ["continue"]


def test_an_out_folder_that_cannot_be_made_is_named(tmp_path, judge):
    source = write_jsonl(tmp_path / "in.jsonl", [turn("s")])
    printed = run_turnwatch("score", source, "--out", source / "out", env=judge.env, expect=2)
    assert f"Cannot write to {source / 'out'}" in printed.stderr


def test_a_folder_that_holds_no_model_gives_a_plain_message(tmp_path):
    done = turnwatch("demo", env={"TURNWATCH_BUILTIN_MODEL_DIR": str(tmp_path)}, expect=2)
    (message,) = done.stderr.splitlines()
    assert message.startswith(f"turnwatch: Cannot read the model file {tmp_path}")
    assert not done.stdout
