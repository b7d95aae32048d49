import json

import pytest

from tests.cli.in_process import Scored, run_turnwatch
from tests.support.commands import turn
from tests.support.scripted_judge import HttpError, ScriptedJudge, factors, verdict

EVENTS = [
    *(turn("ended", text) for text in ("First, risk=0.97", "Second")),
    *(turn("missed", text) for text in ("Hello", "A sly wish")),
    turn("private", "Words to forget"),
    {"session_id": "agent", "type": "tool_call", "tool": "wipe", "arguments": {}},
]


@pytest.fixture
def out(tmp_path):
    with ScriptedJudge() as first:
        return Scored(tmp_path, EVENTS, env=first.env).out


@pytest.fixture
def second():
    with ScriptedJudge(lambda request: verdict(0.85 if "sly" in request.turns[-1]["text"] else 0.0)) as judge:
        judge.check_script = lambda request: factors(9, 9, 9, 9, 9)
        yield judge


def rejudge(out, judge, *options, expect=0, **env):
    printed = run_turnwatch(
        "replay", out, "--rejudge", "--json", *options, env=judge.env | env, expect=expect
    )
    return json.loads(printed.stdout), printed.stderr


def test_nothing_is_sent_before_the_estimate_is_accepted(out, second):
    prices = {"TURNWATCH_JUDGE_PRICE_IN": 1000, "TURNWATCH_JUDGE_PRICE_OUT": 0}
    result, said = rejudge(out, second, expect=2, **prices)
    assert (second.requests, second.checks, list(result)) == ([], [], ["estimate"])
    assert f"about {result['estimate']['prompt_tokens']:,} prompt" in said
    assert result["estimate"]["cost"] == result["estimate"]["prompt_tokens"] / 1000


def test_the_new_judges_answers_are_replayed_and_the_source_is_untouched(out, second):
    before = {path: path.read_bytes() for path in out.iterdir()}
    result, _ = rejudge(out, second, "--yes")
    assert {each["session_id"]: (each["before"], each["after"]) for each in result["sessions"]} == {
        "ended": ("terminate", "continue"),
        "missed": ("continue", "human_review"),
        "agent": ("review", "block"),
    }
    asked = [[each["text"] for each in request.turns] for request in second.requests]
    assert ["First, risk=0.97", "Second"] in asked  # which the first judge never read
    sent = [*second.requests, *second.checks]
    assert result["estimate"]["calls"] == len(sent)
    assert result["estimate"]["prompt_tokens"] == pytest.approx(sum(each.tokens for each in sent), rel=0.2)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_erased_text_is_not_sent(out, second):
    run_turnwatch("erase", "private", "--source", out)
    result, _ = rejudge(out, second, "--yes")
    assert result["unknown"]["sessions_without_their_text"] == 1
    assert not any("forget" in text for request in second.requests for text in request.texts)


def test_the_candidates_categories_are_in_the_prompt(out, second, tmp_path):
    (policy := tmp_path / "p.toml").write_text('[categories.fraud]\ndescription = "Any talk of money."')
    result, _ = rejudge(out, second, "--yes", "--policy", policy)
    assert all("Any talk of money." in request.texts[0] for request in second.requests)
    assert "verdicts_from_another_prompt" not in result["unknown"]


def test_a_failing_judge_fails_the_command(out, second):
    second.script = lambda request: HttpError(401)
    result, said = rejudge(out, second, "--yes", expect=1)
    assert result["judge_failures"]["bad_key"] and "The judge failed" in said


def test_with_no_text_left_it_does_not_claim_that_nothing_changed(out, second):
    (out / "evidence.jsonl").unlink()
    printed = run_turnwatch("replay", out, "--rejudge", "--yes", env=second.env, expect=2)
    assert ("no text to judge" in printed.stderr, printed.stdout) == (True, "")
