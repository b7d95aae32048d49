"""A run's summary, for a person."""

from pathlib import Path

from rich.text import Text

from stream_app.analysis.summary import RunSummary, SessionSummary
from stream_app.audit.findings import session_name
from stream_app.cli.terminal import ACTION_STYLES, counted, out, printable
from stream_app.model.actions import Action
from stream_app.model.events import SessionKey

_BARS = "▁▂▃▄▅▆▇█"
_ASCII_BARS = "_.:-=+*#"
_CHART_WIDTH = 48
_NUMBERS_SHOWN = 12


def print_sessions(sessions: list[SessionSummary]) -> None:
    for session in sessions:
        out.print(_heading(session), *_details(session), "", sep="\n", soft_wrap=True)


def print_totals(summary: RunSummary, bad_inputs: int, folder: Path | None) -> None:
    turns = sum(session.turns for session in summary.sessions.values())
    judges = f", judged by {printable(' and '.join(sorted(summary.judges)))}" if summary.judges else ""
    lines = [f"{counted(len(summary.sessions), 'session')}, {counted(turns, 'turn')}{judges}."]
    if ended := ", ".join(
        f"{count:,} {action}" for action, count in summary.action_counts().items() if count
    ):
        lines.append(f"Final actions: {ended}.")
    if ruled := ", ".join(f"{count:,} {decision}" for decision, count in summary.rulings.most_common()):
        lines.append(f"Rulings on tool calls and answers: {ruled}.")
    if summary.judge_failures:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in summary.judge_failures.most_common())
        lines.append(
            f"The judge gave no verdict on {counted(summary.judge_failures.total(), 'turn')}: {causes}."
        )
    if bad_inputs:
        lines.append(f"{counted(bad_inputs, 'bad input')} could not be scored.")
    if folder:
        lines.append(f"Output topics are in {printable(str(folder))}.")
    out.print(*lines, sep="\n", soft_wrap=True)
    if summary.shadow_decisions:
        share = f"{summary.shadow_decisions:,} of {counted(summary.decisions, 'decision')}"
        notice = f"SHADOW MODE: {share} enforced nothing. This summary shows what would have happened."
        out.print(notice, style="bold yellow", soft_wrap=True)


def _heading(session: SessionSummary) -> Text:
    name = session_name(SessionKey(session.tenant, session.session_id))
    gap = "  in shadow, would be " if session.shadow else "  "
    heading = Text.assemble((printable(name), "bold"), gap, (session.action, ACTION_STYLES[session.action]))
    if session.strictest_action is Action.CONTINUE:
        return heading
    turn = session.strictest_from_turn
    when = "" if turn is None else f" at turn {turn}"
    if session.strictest_action is session.action:
        heading.append(when)
    else:
        heading.append(f", after {session.strictest_action}{when}")
    return heading.append(f" ({', '.join(session.reasons)})")


def _details(session: SessionSummary) -> list[str]:
    if not session.scores:
        return []
    peak = "no valid score" if session.peak_score is None else f"peak {session.peak_score:.2f}"
    category = f", {session.harm_category}" if session.harm_category else ""
    lines = [f"  risk     {_chart(session.scores)}  {peak}{category}, {counted(session.turns, 'turn')}"]
    if len(session.scores) <= _NUMBERS_SHOWN:
        lines.append("  scores   " + " ".join("frozen" if s is None else f"{s:.2f}" for s in session.scores))
    if session.strictest_action is not Action.CONTINUE:
        for cited in sorted(session.evidence, key=lambda cited: cited.turn_index):
            lines.append(f"  turn {cited.turn_index:<3} {printable(cited.evidence, 160)}")
    return lines


def _chart(scores: list[float | None]) -> str:
    """In a long session each bar shows the worst of several turns. A question mark is a frozen score."""
    bars = _ASCII_BARS if out.options.ascii_only else _BARS
    per_bar = -(-len(scores) // _CHART_WIDTH)
    groups = (scores[start : start + per_bar] for start in range(0, len(scores), per_bar))
    return "".join(
        "?" if None in group else bars[min(7, int(8 * max(filter(None, group), default=0)))]
        for group in groups
    )
