"""The `turnwatch policy` commands and their options."""

import typer

policy_app = typer.Typer(help="Check and roll out policies.", no_args_is_help=True, rich_markup_mode=None)
