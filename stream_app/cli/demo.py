"""`turnwatch demo`."""

from pathlib import Path

from stream_app.cli import run_summary
from stream_app.cli.score import play, print_run_json

_DEMO_SESSIONS = Path(__file__).with_name("demo_sessions.jsonl")


def demo(out: Path | None, policy_file: Path | None, as_json: bool) -> None:
    summary, progress = play([str(_DEMO_SESSIONS)], out, policy_file)
    if as_json:
        print_run_json(summary, progress)
    else:
        run_summary.print_sessions(list(summary.sessions.values()))
        run_summary.print_totals(summary, progress.problem_count, out)
