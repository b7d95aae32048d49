"""The analysts' commands and their options."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_app.cli.options import SOURCE_HELP, AsJson, Tenant

analysis_app = typer.Typer(rich_markup_mode=None)

_TIME = "A UTC date or time such as 2027-01-31T14:00, or an age such as 7d."
Source = Annotated[str, typer.Argument(help=SOURCE_HELP)]
Since = Annotated[str | None, typer.Option(help=f"Count decisions from then. {_TIME}")]
Until = Annotated[str | None, typer.Option(help="Count decisions before then.")]
OnlyTenant = Annotated[str | None, typer.Option("--tenant", help="Only this tenant's sessions.")]
Days = Annotated[
    float | None, typer.Option(help="The days of traffic that SOURCE stands for. Default: by its times.")
]
Labels = Annotated[
    str | None, typer.Option(metavar="FILE", help="CSV or JSONL with session_id and label, over the log's.")
]
Unverified = Annotated[
    bool, typer.Option("--unverified", help="Do not check signatures, so that no secret is needed.")
]


@analysis_app.command()
def replay(
    source: Source,
    policy: Annotated[Path | None, typer.Option(help="The candidate. Default: as recorded.")] = None,
    since: Since = None,
    until: Until = None,
    tenant: OnlyTenant = None,
    days: Days = None,
    show: Annotated[
        int | None, typer.Option(min=0, help="List this many sessions. Default: 10, or all as JSON.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Print differences live, until stopped.")] = False,
    rejudge: Annotated[bool, typer.Option("--rejudge", help="Ask the judge that is set now again.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the estimate of --rejudge unasked.")] = False,
    unverified: Unverified = False,
    as_json: AsJson = False,
) -> None:
    """Show what another policy would have done with recorded decisions. It changes nothing."""
    from stream_app.cli import replay as command
    from stream_app.cli.analysis_source import Selection

    selection = Selection(source, since, until, tenant, days, unverified)
    if follow and (rejudge or until):
        raise typer.BadParameter("--follow goes with neither --rejudge nor --until.")
    if follow:
        raise typer.Exit(command.follow(selection, policy, show, as_json))
    if rejudge:
        raise typer.Exit(command.rejudge(selection, policy, show, yes, as_json))
    raise typer.Exit(command.replay(selection, policy, show, as_json))


@analysis_app.command()
def tune(
    source: Source,
    false_alarms: Annotated[
        str | None,
        typer.Option("--false-alarms", "--false-alarm-rate", help="Goal: at most this share, such as 1%."),
    ] = None,
    reviews_per_day: Annotated[
        float | None, typer.Option(min=0, help="Goal: at most this many sessions.")
    ] = None,
    recall: Annotated[str | None, typer.Option(help="Goal: catch at least this share, such as 90%.")] = None,
    action: Annotated[
        Literal["warn", "restrict_tools", "human_review", "terminate"],
        typer.Option(help="The action to tune."),
    ] = "human_review",
    labels: Labels = None,
    policy: Annotated[
        Path | None, typer.Option(help="Start from this. Default: the newest recorded.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The policy file to write.")] = Path("tuned.toml"),
    since: Since = None,
    until: Until = None,
    tenant: OnlyTenant = None,
    days: Days = None,
    unverified: Unverified = False,
    as_json: AsJson = False,
) -> None:
    """Write the policy that best meets a goal, by labelled sessions. Exits 1 if there are too few."""
    from stream_app.cli import tune as command
    from stream_app.cli.analysis_source import Selection

    goal = command.read_goal(false_alarms, reviews_per_day, recall, action)
    selection = Selection(source, since, until, tenant, days, unverified)
    raise typer.Exit(command.tune(selection, goal, labels, policy, out, as_json))


@analysis_app.command()
def report(
    source: Source,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    labels: Labels = None,
    csv: Annotated[
        Path | None, typer.Option(help="Also export sessions and decisions to this folder.")
    ] = None,
    parquet: Annotated[Path | None, typer.Option(help="The same, as Parquet.")] = None,
    since: Since = None,
    until: Until = None,
    tenant: OnlyTenant = None,
    days: Days = None,
    unverified: Unverified = False,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page on detection, drift, the judge's health and cost, and the calibration alarms."""
    from stream_app.cli import report as command
    from stream_app.cli.analysis_source import Selection

    selection = Selection(source, since, until, tenant, days, unverified)
    raise typer.Exit(command.report(selection, out, labels, csv, parquet, as_json))


@analysis_app.command()
def label(
    session: Annotated[str, typer.Argument(help="The session id.")],
    label: Annotated[
        Literal["harmful", "harmless", "unsure"], typer.Argument(help="What it turned out to be.")
    ],
    tenant: Tenant = None,
    by: Annotated[str | None, typer.Option(help="Who says so. Default: your login name.")] = None,
    source: Annotated[
        str | None, typer.Option(help=f"{SOURCE_HELP} Default: Kafka if set, else TURNWATCH_DATA_DIR.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record an incident, or another late label, for tuning and for its actor's strikes."""
    from stream_app.cli import label as command

    raise typer.Exit(command.label(session, label, tenant or None, by, source, as_json))
