"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", help="A TOML policy. Default: TURNWATCH_POLICY.")
]
OutFolder = Annotated[
    Path | None, typer.Option("--out", help="Write one JSONL file for each output topic here.")
]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Events or conversations: JSON, JSONL, gzip, or -.")
]
Tenant = Annotated[str | None, typer.Option(help="The tenant, if the events name one.")]
SOURCE_HELP = "An output folder, a data folder, or `kafka`."
