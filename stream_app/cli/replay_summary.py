"""A replay's result, for a person."""

from stream_app.analysis.comparison import Change, Replayed, Shift
from stream_app.analysis.replay import Unknown
from stream_app.cli.terminal import counted, out, print_table, printable
from stream_app.model.actions import Action
from stream_app.model.rulings import Ruled

_ORDER = [*Action, *Ruled]
_KINDS = {"session": "held sessions", "tool_call": "tool approvals", "answer": "held answers", "all": "all"}
_UNKNOWNS = {
    Unknown.AFTER_FIRST_CHANGE: ("decision", "after a first change, where people might have acted otherwise"),
    Unknown.CUT_SHORT: ("session", "no longer terminated, with no record of what would have followed"),
    Unknown.NO_VERDICT: ("turn", "sent after a termination and never judged, taken to change nothing"),
    Unknown.NOT_CHECKED: ("ruling", "with no score to go on, decided by the registry or held"),
    Unknown.NOT_REVIEWED: ("new review", "that no reviewer saw, taken to get no decision"),
    Unknown.JOINED_LATE: ("session", "older than the records, taken up from the recorded state"),
    Unknown.OTHER_PROMPT: ("verdict", "given for other categories than the candidate's: see --rejudge"),
    Unknown.TEXT_GONE: ("session", "with erased or expired text, left with the recorded verdicts"),
}


def print_replayed(replayed: Replayed, *, rejudged: bool = False) -> None:
    policy = f"policy {replayed.policy_version}" if replayed.policy_version else "the recorded policy"
    changed = f"{replayed.changed:,} changed, in {counted(replayed.changed_sessions, 'session')}"
    out.print(
        f"{'Rejudged' if rejudged else 'Replayed'} {counted(replayed.decisions, 'decision')} under {policy}: "
        f"{changed if replayed.changed else 'none changed'}.",
        soft_wrap=True,
    )
    _print_shifts("Actions", replayed.actions)
    _print_shifts("Rulings", replayed.rulings)
    print_load(replayed)
    if replayed.sessions:
        out.print("\nSessions, each at its first change")
        out.print(*(f"  {change_line(change)}" for change in replayed.sessions), sep="\n", soft_wrap=True)
        if more := replayed.changed_sessions - len(replayed.sessions):
            out.print(f"  and {more:,} more: see --show and --json")
    print_unknowns(replayed)


def print_load(replayed: Replayed) -> None:
    kinds = [kind for kind, load in replayed.reviews.items() if load.before or load.after]
    rows = [
        [_KINDS[kind], *(f"{count / replayed.days:,.1f}" for count in vars(replayed.reviews[kind]).values())]
        for kind in (kinds[:1] if len(kinds) == 2 else kinds)
    ]
    if rows:
        print_table(["Reviews per day", "before", "after"], rows)
        if replayed.days_are_assumed:
            out.print("The source counts as one day of traffic. --days sets that.")


def print_unknowns(replayed: Replayed) -> None:
    if replayed.unknown:
        out.print("\nWhat replay cannot know")
        for name, count in replayed.unknown.items():
            noun, words = _UNKNOWNS[Unknown(name)]
            out.print(f"  {counted(count, noun)} {words}", soft_wrap=True)


def change_line(change: Change) -> str:
    name = f"{change.tenant}/{change.session_id}" if change.tenant else change.session_id
    turn = "" if change.turn_index is None else f" at turn {change.turn_index}"
    score = "" if change.score is None else f", score {change.score:g}"
    return f"{printable(name)}: {change.before} -> {change.after}{turn}{score}"


def _print_shifts(title: str, shifts: list[Shift]) -> None:
    if not any(shift.before != shift.after for shift in shifts):
        return
    counts = {(shift.before, shift.after): shift.decisions for shift in shifts}
    befores, afters = (sorted(set(side), key=_ORDER.index) for side in zip(*counts, strict=True))
    rows = [
        [before, *(f"{counts[before, after]:,}" if (before, after) in counts else "" for after in afters)]
        for before in befores
    ]
    print_table([f"{title}: before \\ after", *afters], rows)
