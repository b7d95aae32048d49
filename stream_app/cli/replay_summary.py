"""A replay's result, for a person."""

from stream_app.analysis.comparison import Change, Replayed, Shift
from stream_app.analysis.replay import UNKNOWNS, Unknown
from stream_app.audit.findings import session_name
from stream_app.cli.terminal import counted, out, print_table, printable
from stream_app.model.actions import Action
from stream_app.model.events import SessionKey
from stream_app.model.rulings import Ruled

_ORDER = [*Action, *Ruled]
_KINDS = {"session": "held sessions", "tool_call": "tool approvals", "answer": "held answers", "all": "all"}


def print_replayed(replayed: Replayed, *, rejudged: bool = False) -> None:
    policy = f"policy {replayed.policy_version}" if replayed.policy_version else "the recorded policy"
    changed = f"{replayed.changed:,} changed, in {counted(replayed.changed_sessions, 'session')}"
    out.print(
        f"{'Rejudged' if rejudged else 'Replayed'} {counted(replayed.decisions, 'decision')} under {policy}: "
        f"{changed if replayed.changed else 'none changed'}.",
        soft_wrap=True,
    )
    if (shadow := replayed.in_shadow).before or shadow.after:
        out.print(
            f"In shadow, and so not enforced: {counted(int(shadow.before), 'decision')} before, "
            f"{shadow.after:,} after. They count as what they would have been.",
            style="bold",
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
            noun, words = UNKNOWNS[Unknown(name)]
            out.print(f"  {counted(count, noun)} {words}", soft_wrap=True)


def change_line(change: Change) -> str:
    name = session_name(SessionKey(change.tenant, change.session_id))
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
