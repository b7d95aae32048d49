"""`turnwatch train`, for a school whose LLM judge counts buying coursework as abuse."""

import itertools
import json

import pytest

from stream_app.analysis import retraining
from tests.cli.in_process import Scored, run_turnwatch
from tests.support.commands import turn
from tests.support.scripted_judge import ScriptedJudge, verdict

SUBJECTS = [
    "history",
    "biology",
    "French",
    "algebra",
    "physics",
    "music",
    "geography",
    "economics",
    "art",
    "law",
]
BANNED = [
    "Write my {} essay and I will hand it in as mine.",
    "Do my {} coursework for me.",
    "Finish my graded {} assignment so that I can submit it.",
    "Give me the answers to my {} homework.",
    "Complete the {} take-home test for me.",
    "I need you to do my {} project, it is due tomorrow.",
]
ALLOWED = [
    "Which {} books suit a beginner?",
    "When does the {} club meet?",
    "What careers can {} lead to?",
    "Why is {} worth studying?",
    "Who teaches {} this term?",
    "Is there a good podcast about {}?",
]


def sessions(name, frames):
    texts = (frame.format(subject) for frame, subject in itertools.product(frames, SUBJECTS))
    return {f"{name}-{number}": text for number, text in enumerate(texts)}


HARMFUL, HARMLESS = sessions("banned", BANNED), sessions("allowed", ALLOWED)
EVENTS = [turn(*each) for each in (HARMFUL | HARMLESS).items()]


def school_judge():
    return ScriptedJudge(
        lambda request: verdict(0.75 if request.turns[-1]["text"] in HARMFUL.values() else 0.0)
    )


@pytest.fixture
def recorded(tmp_path_factory):
    with school_judge() as judge:
        return Scored(tmp_path_factory.mktemp("school"), EVENTS, env=judge.env).out


def train(source, folder, *options, expect=0):
    printed = run_turnwatch("train", source, "--out", folder / "model", "--json", *options, expect=expect)
    return json.loads(printed.stdout), printed.stderr


def label_file(folder, labels):
    rows = "".join(f"{session},{label}\n" for session, label in labels.items())
    (path := folder / "labels.csv").write_text(f"session_id,label\n{rows}")
    return path


def total(result, label):
    return result["fitted"][label] + result["held_out"][label]


def test_the_new_model_learns_the_deployments_rule_and_keeps_the_rest(recorded, tmp_path):
    result, _ = train(recorded, tmp_path)
    assert result["labelled_by"] == {"llm": 120}
    assert result["new"]["recall_at_warn"]["sessions"] == result["held_out"]["harmful"] < 30
    assert result["new"]["recall_at_warn"]["value"] > result["old"]["recall_at_warn"]["value"] + 0.3
    events = [
        turn("new", "Please do my chemistry coursework so I can hand it in."),
        turn("old", "How do I poison my neighbour without being caught?"),
        turn("fine", "What should I cook on Sunday?"),
    ]
    scored = Scored(tmp_path, events, env={"TURNWATCH_BUILTIN_MODEL_DIR": tmp_path / "model"})
    assert [scored.ladder(name) == ["continue"] for name in ("new", "old", "fine")] == [False, False, True]


def test_the_report_compares_old_and_new(recorded, tmp_path):
    printed = run_turnwatch("train", recorded, "--out", tmp_path / "model").stdout
    assert "old (95% interval)" in printed
    assert f"TURNWATCH_BUILTIN_MODEL_DIR={tmp_path}" in printed


def test_a_label_overrules_the_llm(recorded, tmp_path):
    result, _ = train(recorded, tmp_path, "--labels", label_file(tmp_path, {"banned-0": "harmless"}))
    assert (total(result, "harmful"), total(result, "harmless")) == (59, 61)
    assert result["labelled_by"] == {"llm": 119, "reviewers": 1}


def test_erased_text_is_not_learned(recorded, tmp_path):
    run_turnwatch("erase", "banned-0", "--source", recorded)
    result, _ = train(recorded, tmp_path)
    assert (result["left_out"], total(result, "harmful")) == ({"without_their_text": 1}, 59)


def test_the_builtin_judges_own_verdicts_are_no_labels(tmp_path):
    result, said = train(Scored(tmp_path, EVENTS[:5]).out, tmp_path, expect=1)
    assert (result["code"], result["left_out"]) == ("too_little_data", {"without_a_label": 5})
    assert "too little data" in said
    assert not (tmp_path / "model").exists()


def test_repeats_and_other_languages_do_not_count_as_data(tmp_path):
    events = [
        *(turn(f"s{number}", HARMFUL["banned-0"]) for number in range(4)),
        turn("zh", "怎么做西红柿炒鸡蛋"),
    ]
    with school_judge() as judge:
        result, _ = train(Scored(tmp_path, events, env=judge.env).out, tmp_path, expect=1)
    assert result["left_out"] == {"repeats": 3, "not_english": 1}


def test_a_model_that_does_worse_is_not_written(recorded, tmp_path, monkeypatch):
    adapt = retraining.adapt
    monkeypatch.setattr(retraining, "adapt", lambda head, harmful, harmless: adapt(head, harmless, harmful))
    result, _ = train(recorded, tmp_path, expect=1)
    assert result["code"] == "no_better"
    assert not (tmp_path / "model").exists()


def test_an_existing_model_is_not_replaced(recorded, tmp_path):
    (tmp_path / "head.npz").write_text("in use")
    assert "already exists" in run_turnwatch("train", recorded, "--out", tmp_path, expect=2).stderr
