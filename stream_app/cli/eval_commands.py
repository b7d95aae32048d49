"""`turnwatch eval` and its options."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.options import AsJson, PolicyFile

eval_app = typer.Typer(rich_markup_mode=None)

_BOUND = "[SOURCE:]FIGURE=N"


@eval_app.command("eval")
def evaluate(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...", help="As for `score`, with a label, source and group on each line."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="CSV or JSONL with session_id and label, in place of the lines'."),
    ] = None,
    policy: PolicyFile = None,
    action: Annotated[
        Literal["warn", "restrict_tools", "human_review", "terminate"],
        typer.Option(help="The mildest action that counts as detection."),
    ] = "warn",
    save: Annotated[Path | None, typer.Option(help="Write the run here. It holds no text.")] = None,
    run: Annotated[Path | None, typer.Option(help="Read this saved run in place of FILE.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Compare with this saved run, and fail on a clear regression.")
    ] = None,
    floors: Annotated[
        list[str] | None, typer.Option("--min", metavar=_BOUND, help="Fail under this, such as auc=0.9.")
    ] = None,
    ceilings: Annotated[
        list[str] | None, typer.Option("--max", metavar=_BOUND, help="Fail over this.")
    ] = None,
    max_worse: Annotated[
        list[str] | None, typer.Option(metavar=_BOUND, help="Fail if worse than the baseline by more.")
    ] = None,
    in_flight: Annotated[
        int | None,
        typer.Option(min=1, help="Turns under way at once. Default: 1, or 16 for an LLM judge."),
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="List this many misses and false alarms.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Measure the judge and policy on labelled sessions. Exits 1 on a failed check or judge call."""
    from stream_app.cli import eval as command
    from stream_app.model.actions import Action

    if run and (files or labels or policy or save or in_flight):
        raise typer.BadParameter("--run goes with none of FILE, --labels, --policy, --save and --in-flight.")
    if not (run or files):
        raise typer.BadParameter("Name a FILE of labelled sessions, or a saved --run.")
    if max_worse and not baseline:
        raise typer.BadParameter("--max-worse needs --baseline.")
    subject = run or command.Playing(files or [], labels, policy, in_flight, save)
    bounds: command.Bounds = {"--min": floors or [], "--max": ceilings or [], "--max-worse": max_worse or []}
    raise typer.Exit(command.evaluate(subject, baseline, bounds, Action(action), show, as_json))
