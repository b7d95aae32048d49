"""The options of `turnwatch train`."""

from pathlib import Path
from typing import Annotated

import typer

from stream_app.cli.analysis_commands import Labels, OnlyTenant, Since, Source, Until
from stream_app.cli.options import AsJson

train_app = typer.Typer(rich_markup_mode=None)


@train_app.command()
def train(
    source: Source,
    out: Annotated[Path, typer.Option(help="The model folder to write. It must be new.")] = Path(
        "trained-judge"
    ),
    labels: Labels = None,
    since: Since = None,
    until: Until = None,
    tenant: OnlyTenant = None,
    as_json: AsJson = False,
) -> None:
    """Fit the built-in judge to recorded LLM verdicts and labels. Exits 1 if it writes no model."""
    from stream_app.cli import train as command
    from stream_app.cli.analysis_source import Selection

    selection = Selection(source, since, until, tenant, days=None, unverified=False)
    raise typer.Exit(command.train(selection, labels, out, as_json))
