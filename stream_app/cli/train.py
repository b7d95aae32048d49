"""`turnwatch train`."""

from collections import Counter
from pathlib import Path

from rich.progress import track

from stream_app.analysis import retraining
from stream_app.analysis.lessons import gather
from stream_app.analysis.retraining import FEWEST_TO_FIT, FEWEST_TO_TEST, Quality, Split
from stream_app.cli.analysis_source import Selection, exit_code, require_decisions, writing
from stream_app.cli.process import run
from stream_app.cli.terminal import complain, err, out, print_json, print_table, printable
from stream_app.cli.tune import shown
from stream_app.intake.label_files import read_labels
from stream_app.judge.builtin.model import Model
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import load_settings

_LEFT_OUT = {
    "without_a_label": "with no label and no clear verdict of an LLM",
    "without_their_text": "whose text is erased, expired or incomplete",
    "repeats": "with the same words as another",
    "not_english": "not in English",
    "over_the_limit": "over the limit for one label",
    "unmatched_labels": "in the label file that match no single session",
}
_MEASURES = {
    "auc": ("AUC", ".3f"),
    "recall_at_warn": ("recall at warn", ".1%"),
    "false_alarms_at_warn": ("false alarms at warn", ".1%"),
    "false_alarms_at_restrict_tools": ("false alarms at restrict_tools", ".1%"),
}
_REFUSALS = {
    "too_little_data": (
        f"There is too little data. Of each label, it takes {FEWEST_TO_FIT} sessions to fit to and "
        f"{FEWEST_TO_TEST} more to test on. Labels come from an LLM judge's verdicts, from reviews, from "
        "`turnwatch label` and from --labels."
    ),
    "no_better": "The new model is worse than the old one on the sessions that it was not fitted to.",
}


def train(selection: Selection, label_file: str | None, folder: Path, as_json: bool) -> int:
    if folder.exists():
        raise TurnwatchError(f"{folder} already exists. Give --out a new name.")
    settings = load_settings()
    audit, old = selection.open(settings), Model.load(settings.builtin_model_dir)
    lessons, left_out = run(gather(audit, read_labels(label_file) if label_file else {}), settings)
    require_decisions(audit)
    cases = retraining.split(
        old, track(lessons, "Reading", console=err, transient=True, disable=not err.is_terminal)
    )
    left_out += cases.left_out
    taught_by = Counter(case.lesson.taught_by for case in (*cases.fitted, *cases.held_out))
    refusal: str | None = "too_little_data"
    qualities: dict[str, Quality] = {}
    if cases.is_enough:
        new = retraining.refit(old, cases.fitted)
        for name, model in (("old", old), ("new", new)):
            qualities[name] = retraining.measure(model.head, cases.held_out, audit.newest_policy)
        refusal = "no_better" if qualities["new"].is_worse_than(qualities["old"]) else None
        if not refusal:
            with writing(folder) as draft:
                new.save(draft)
    if as_json:
        result = {"trained": not refusal, "code": refusal, "model": None if refusal else str(folder)}
        print_json(result | cases.counts() | {"labelled_by": taught_by, "left_out": left_out} | qualities)
    else:
        _print(cases, taught_by, left_out, qualities)
    code = exit_code(audit)
    if refusal:
        complain(f"{_REFUSALS[refusal]} No model was written.")
    elif not as_json:
        out.print(f"\nTo use it, set TURNWATCH_BUILTIN_MODEL_DIR={printable(str(folder))}", soft_wrap=True)
    return 1 if refusal else code


def _print(
    cases: Split, taught_by: Counter[str], left_out: Counter[str], qualities: dict[str, Quality]
) -> None:
    out.print(f"Sessions labelled by reviewers: {taught_by['reviewers']:,}. By an LLM: {taught_by['llm']:,}.")
    for cause, count in left_out.items():
        out.print(f"Left out: {count:,} {_LEFT_OUT[cause]}.", soft_wrap=True)
    print_table(
        ["Sessions", "harmful", "harmless"],
        [
            [name.replace("_", " "), *(f"{n:,}" for n in part.values())]
            for name, part in cases.counts().items()
        ],
    )
    if qualities:
        print_table(
            ["Held out", "old (95% interval)", "new (95% interval)"],
            [
                [name, *(shown(getattr(quality, field), form) for quality in qualities.values())]
                for field, (name, form) in _MEASURES.items()
            ],
        )
