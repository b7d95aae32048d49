"""`turnwatch tune`."""

import math
from pathlib import Path

from stream_app.analysis.estimates import Estimate
from stream_app.analysis.tuning import Goal, NotTunedError, Tuned
from stream_app.analysis.tuning import tune as find_thresholds
from stream_app.cli.analysis_source import Selection, exit_code, require_decisions, unmatched_labels, writing
from stream_app.cli.process import run
from stream_app.cli.replay_summary import print_load, print_unknowns
from stream_app.cli.terminal import complain, counted, out, print_json, print_table, printable
from stream_app.intake.label_files import read_labels
from stream_app.model.actions import Action
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import load_policy
from stream_app.model.policy_text import policy_to_toml
from stream_app.model.settings import load_settings

_GETTING_LABELS = (
    "Labels come from reviews, from reviews.sample_share, from `turnwatch label` and from --labels."
)


def read_goal(
    false_alarms: str | None, reviews_per_day: float | None, recall: str | None, action: str
) -> Goal:
    if [false_alarms, reviews_per_day, recall].count(None) != 2:
        raise TurnwatchError("Give one goal: --false-alarms, --reviews-per-day or --recall.")
    if false_alarms is not None:
        return Goal("false_alarms", _share("--false-alarms", false_alarms), Action(action))
    if recall is not None:
        return Goal("recall", _share("--recall", recall), Action(action))
    if action != Action.HUMAN_REVIEW or not math.isfinite(reviews_per_day or 0):
        raise TurnwatchError("--reviews-per-day takes a number, and tunes only the action human_review.")
    return Goal("reviews_per_day", reviews_per_day or 0)


def _share(option: str, text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        share = float(number) / (100 if "%" in text else 1)
    except ValueError:
        share = math.nan
    # A bare 1 is far more often meant as 1% than as everything.
    if not (0 <= share < 1 or (share == 1 and "%" in text)):
        raise TurnwatchError(f"{option} must be a share such as 0.05 or 5%.")
    return share


def tune(
    selection: Selection,
    goal: Goal,
    label_file: str | None,
    policy_file: Path | None,
    path: Path,
    as_json: bool,
) -> int:
    settings = load_settings()
    audit = selection.open(settings)
    labels = read_labels(label_file) if label_file else {}
    base = load_policy(policy_file) if policy_file else None
    try:
        with writing(path, label_file, policy_file) as draft:
            tuned = run(find_thresholds(audit, goal, base, labels), settings)
            draft.write_text(_heading(goal, tuned) + policy_to_toml(tuned.policy), "utf-8")
    except NotTunedError as refusal:
        require_decisions(audit)
        if as_json:
            print_json(
                {"tuned": False, "code": refusal.code, "detail": str(refusal), "labels": refusal.labels}
            )
        advice = _GETTING_LABELS if refusal.code == "too_few_labels" else ""
        exit_code(audit)
        complain(
            " ".join([str(refusal), *unmatched_labels(refusal.labels), advice, "No policy was written."])
        )
        return 1
    if as_json:
        named = {"tuned": True, "goal": goal, "policy": str(path), "policy_version": tuned.policy.version}
        print_json(vars(tuned) | named | {"notes": _notes(goal, tuned)})
    else:
        _print_tuned(goal, tuned, path)
    return exit_code(audit)


def _aim(goal: Goal) -> str:
    if goal.measure == "reviews_per_day":
        return f"at most {goal.value:g} held sessions a day"
    limit = "at least {:g}% recall" if goal.measure == "recall" else "at most {:g}% false alarms"
    return f"{limit.format(100 * goal.value)} at {goal.action}"


def _measured(tuned: Tuned) -> list[list[str]]:
    before, after = tuned.before, tuned.after
    return [
        ["recall", shown(before.recall, ".1%"), shown(after.recall, ".1%")],
        ["false alarms", shown(before.false_alarms, ".1%"), shown(after.false_alarms, ".1%")],
        [
            "turns to detection",
            shown(before.turns_to_detection, ".1f"),
            shown(after.turns_to_detection, ".1f"),
        ],
    ]


def shown(estimate: Estimate | None, form: str) -> str:
    return (
        f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"
        if estimate
        else "none caught"
    )


def _heading(goal: Goal, tuned: Tuned) -> str:
    lines = [f"Tuned for {_aim(goal)}. On sessions that it was not fitted to, with 95% intervals:"]
    lines += [f"{name}: {after}, from {before}" for name, before, after in _measured(tuned)]
    return "".join(f"# {line}\n" for line in (*lines, *_notes(goal, tuned))) + "\n"


def _print_tuned(goal: Goal, tuned: Tuned, path: Path) -> None:
    counts = tuned.labels
    out.print(
        f"{counted(counts.sessions, 'session')}: {counts.harmful:,} labelled harmful, "
        f"{counts.harmless:,} harmless. Goal: {_aim(goal)}.",
        soft_wrap=True,
    )
    if moves := [
        [name, f"{move.before:.2f}", f"{move.after:.2f}"] for name, move in tuned.thresholds.items()
    ]:
        print_table(["Thresholds", "before", "after"], moves)
    else:
        out.print("The thresholds are already the best for that goal.")
    print_table(
        ["On the half not fitted to", "before (95% interval)", "after (95% interval)"], _measured(tuned)
    )
    print_load(tuned.replayed)
    print_unknowns(tuned.replayed)
    out.print("", *_notes(goal, tuned), f"Wrote {printable(str(path))}.", sep="\n", soft_wrap=True)


def _notes(goal: Goal, tuned: Tuned) -> list[str]:
    counts, notes = tuned.labels, unmatched_labels(tuned.labels)
    if tuned.policy.shadow_notice:
        notes.append("The written policy is in shadow, in whole or in part, like the one it started from.")
    if tuned.sessions_with_own_threshold:
        notes.append(
            f"A tenant's or an experiment's own threshold stays as it is for "
            f"{counted(tuned.sessions_with_own_threshold, 'session')}."
        )
    if not tuned.misses_are_measured:
        notes.append(
            "Too few quiet sessions have a label, so the rest count as harmless, and recall is an upper "
            "bound. Set reviews.sample_share to measure misses."
        )
    for name, labelled, sessions, is_weighted in (
        ("held", counts.held_labelled, counts.held, True),
        ("quiet", counts.quiet_labelled, counts.quiet, tuned.misses_are_measured),
    ):
        if is_weighted and labelled < sessions:
            notes.append(f"The {labelled:,} labelled {name} sessions stand for all {sessions:,}.")
    replayed = tuned.replayed
    if goal.measure == "reviews_per_day":
        if replayed.reviews["session"].after / replayed.days > goal.value:
            notes.append("The goal is missed in replay, as some sessions are held more than once.")
    elif found := getattr(tuned.after, goal.measure):
        is_missed = found.value < goal.value if goal.measure == "recall" else found.value > goal.value
        if is_missed:
            notes.append(
                "The goal is met on the fitted half, and missed on the other. More labels would settle it."
            )
    return notes
