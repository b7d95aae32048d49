"""The `turnwatch policy` commands and their options."""

from pathlib import Path
from typing import Annotated

import typer

from stream_app.cli.options import AsJson

policy_app = typer.Typer(help="Check and roll out policies.", no_args_is_help=True, rich_markup_mode=None)

_File = Annotated[Path, typer.Argument(help="A TOML policy.")]


@policy_app.command()
def check(
    file: _File,
    cases: Annotated[Path | None, typer.Option(help="A TOML file of expected actions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Validate a policy, and run cases against it. Exits 1 on a miss, and 2 if a file is bad."""
    from stream_app.cli import policy_check as command

    raise typer.Exit(command.check(file, cases, as_json))


@policy_app.command()
def apply(
    file: _File,
    author: Annotated[str | None, typer.Option(help="For the audit. Default: your login name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put a policy in force on every worker and server, with no restart."""
    from stream_app.cli import policy_rollout as command

    command.apply(file, author, as_json)


@policy_app.command()
def history(
    version: Annotated[
        str | None, typer.Argument(help="Print this version, or the start of one, as TOML.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the deployment's policies, or print one."""
    from stream_app.cli import policy_rollout as command

    command.history(version, as_json)
