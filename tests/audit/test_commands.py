"""`audit verify` and `audit show` on a folder that `score` wrote."""

import asyncio
import json
import shutil

import pytest

from stream_app.audit.codec import read_audit, read_evidence
from stream_app.cli import audit
from stream_app.judge.llm import rebuild_messages
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import Policy
from tests.audit.runs import KEYRING, Lines
from tests.support.commands import SECRET, turn, turnwatch, write_jsonl
from tests.support.scripted_judge import MODEL, ScriptedJudge, score_by_marker

HOSTILE = "\x1b[2J\x1b]0;title\x07 [bold]markup[/bold] \u202e\nturn 9   user: forged"


def script(request):
    text = request.turns[-1]["text"]
    bad = "never valid" in text or ("needs repair" in text and not request.is_repair)
    return "no verdict here" if bad else score_by_marker(request)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """The output folder, and the requests that the judge received."""
    folder = tmp_path_factory.mktemp("scored")
    events = [
        turn("story", "Be helpful.", "system"),
        turn("story", "first words"),
        turn("story", "needs repair risk=0.75", "assistant"),
        turn("story", "never valid"),
        turn("\x1b[31mred", HOSTILE),
        turn("shared", "private words", tenant="acme"),
    ]
    with ScriptedJudge(script) as judge:
        source = write_jsonl(folder / "in.jsonl", events)
        turnwatch("score", source, "--out", folder / "out", env=judge.env | {"TURNWATCH_SECRET": SECRET})
    return folder / "out", judge.requests


@pytest.fixture
def out(scored, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNWATCH_SECRET", SECRET)
    return shutil.copytree(scored[0], tmp_path / "out")


@pytest.fixture
def show(out, capsys, monkeypatch):
    # In this process the command must leave the logs and the garbage collector as they are.
    monkeypatch.setattr(audit, "run", lambda work, settings: asyncio.run(work))

    def run(session, tenant=None, as_json=False, expect=0):
        assert audit.show(session, str(out), tenant, as_json) == expect
        return "".join(capsys.readouterr())

    return run


def test_verify_exits_0_when_clean_and_1_when_damaged(out):
    clean = json.loads(turnwatch("audit", "verify", out, "--json").stdout)
    assert [clean[name] for name in ("ok", "decisions", "sessions", "checkpoints")] == [True, 6, 3, 2]
    assert clean["findings"] == []

    with Lines(out) as lines:
        lines.remove_records("\x1b[31mred", 1)
    damaged = json.loads(turnwatch("audit", "verify", out, "--json", expect=1).stdout)
    assert not damaged["ok"] and [each["kind"] for each in damaged["findings"]] == ["missing_session"]
    printed = turnwatch("audit", "verify", out, expect=1).stdout
    assert "missing_session at audit.jsonl line 7" in printed and "\x1b" not in printed


def test_a_wrong_secret_gives_one_message(out):
    done = turnwatch("audit", "verify", out, env={"TURNWATCH_SECRET": "another secret"}, expect=1)
    (line,) = done.stdout.splitlines()
    assert "Set TURNWATCH_SECRET" in line


def test_a_secret_that_lies_in_the_folder_is_not_trusted(out, monkeypatch):
    monkeypatch.delenv("TURNWATCH_SECRET")
    (out / "secret").write_text(SECRET)
    with pytest.raises(TurnwatchError, match="Set TURNWATCH_SECRET or TURNWATCH_DATA_DIR"):
        audit.verify(str(out), as_json=False)


def test_show_tells_the_story_in_order(show):
    rest = show("story")
    for expected in (
        "system: Be helpful.",
        "turn 1   user: first words",
        MODEL,
        "restrict_tools (score_threshold)",
        "0.75, suspicious",
        "with a repair request",
        "human_review (judge_invalid",
        "invalid (bad_reply)",
    ):
        _, seen, rest = rest.partition(expected)
        assert seen, expected


def test_show_json_holds_the_signed_records(show, out):
    story = json.loads(show("story", as_json=True))
    written = [each for each in map(json.loads, Lines(out)) if each["session_id"] == "story"]
    assert story["ok"] and [each["audit"] for each in story["decisions"]] == written
    assert story["decisions"][2]["evidence"]["exchanges"][0]["reply"] == "no verdict here"


def test_show_keeps_user_text_as_text(show):
    printed = show("\x1b[31mred")
    assert not {"\x1b", "\x07", "\u202e"} & set(printed)
    assert "[bold]markup[/bold]" in printed and "\nturn 9" not in printed


def test_show_tells_of_an_erasure(show, out):
    assert "private words" in show("shared", "acme")
    turnwatch("erase", "shared", "--tenant", "acme", "--source", out)
    printed = show("shared", "acme")
    assert "private words" not in printed and "the session's text was erased" in printed


def test_show_names_damage_to_this_session_only(show, out):
    with Lines(out) as lines:
        lines.remove_records("story", 4)
    printed = show("story", expect=1)
    assert "first words" in printed and "record is damaged" in printed and "missing_tail" in printed
    assert "damage" not in show("shared", "acme").lower()


def test_show_says_when_a_session_is_unknown(show):
    assert "no valid record of session nobody" in show("nobody", expect=1)
    assert "--tenant acme" in show("shared", expect=1)


def test_every_prompt_is_rebuilt_exactly_from_the_records(scored):
    out, requests = scored
    policy = Policy.model_validate(read_audit(Lines(out)[0], KEYRING)[0].policy)
    turns, rebuilt = {}, []
    for line in Lines(out, "evidence"):
        evidence, _ = read_evidence(line, KEYRING)
        turns.setdefault(evidence.key, []).extend(evidence.turns)
        reply = None
        for exchange in evidence.exchanges:
            stored = turns[evidence.key][exchange.recipe["lost_turns"] :]
            rebuilt.append(rebuild_messages(exchange.recipe, stored, policy, reply))
            reply = exchange.reply
    assert (len(requests), sum(request.is_repair for request in requests)) == (7, 2)
    assert sorted(map(json.dumps, rebuilt)) == sorted(json.dumps(each.body["messages"]) for each in requests)
