"""The commands and their options. Each imports its own work, so that `--help` stays quick."""

import io
import sys
from typing import Annotated

import typer

from stream_app.cli.analysis_commands import analysis_app
from stream_app.cli.eval_commands import eval_app
from stream_app.cli.options import SOURCE_HELP, AsJson, Files, OutFolder, PolicyFile, Tenant
from stream_app.cli.policy_commands import policy_app
from stream_app.cli.train_commands import train_app

app = typer.Typer(
    help="Scores the cumulative risk of an AI conversation on every turn.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so conversation text
    rich_markup_mode=None,
)
audit_app = typer.Typer(help="Check and read the audit.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(audit_app, name="audit")
app.add_typer(analysis_app)
app.add_typer(eval_app)
app.add_typer(train_app)
app.add_typer(policy_app, name="policy")


@app.command()
def demo(
    out: OutFolder = None,
    policy: PolicyFile = None,
    as_json: AsJson = False,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The console's port. 0 is any free one.")] = 0,
) -> None:
    """Score the bundled example sessions. In a terminal, go on to serve the console."""
    from stream_app.cli import demo as command

    command.demo(out, policy, as_json, port)


@app.command()
def score(
    files: Files,
    out: OutFolder = None,
    policy: PolicyFile = None,
    show: Annotated[int | None, typer.Option(min=0, help="List only this many flagged sessions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score files turn by turn, from empty state. Exits 1 if a line was bad."""
    from stream_app.cli import score as command

    raise typer.Exit(command.score(files, out, policy, show, as_json))


@app.command()
def worker(policy: PolicyFile = None) -> None:
    """Run the stream processor on Kafka and Redis. Creates missing topics. SIGTERM drains it."""
    from stream_app.cli import worker as command

    command.worker(policy)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")] = 8080,
    policy: PolicyFile = None,
) -> None:
    """Run the HTTP gate, the review API and the console. Without Kafka, it runs the engine too."""
    from stream_app.cli import serve as command

    command.serve(host, port, policy)


@app.command()
def token(
    name: Annotated[str, typer.Argument(help="Who holds it. The audit records a reviewer by this name.")],
    role: Annotated[list[str], typer.Option(help="gateway, reviewer, analyst or admin. Can be repeated.")],
    tenant: Annotated[str | None, typer.Option(help="Confine it to this tenant.")] = None,
    queue: Annotated[
        list[str] | None, typer.Option(help="Confine it to this review queue. Can be repeated.")
    ] = None,
    expires: Annotated[str, typer.Option(help="Its lifetime, such as 90s, 15m, 12h or 30d.")] = "30d",
    as_json: AsJson = False,
) -> None:
    """Print a bearer token for `serve`."""
    from stream_app.cli import token as command

    command.token(name, role, tenant, queue, expires, as_json)


@app.command()
def revoke(
    name: Annotated[str | None, typer.Argument(help="A token's name, or an OIDC subject.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only that name's tokens for this tenant.")] = None,
    token_id: Annotated[str | None, typer.Option("--id", help="End only the token with this id.")] = None,
    as_json: AsJson = False,
) -> None:
    """End every token issued to a name until now, or one token."""
    from stream_app.cli import token as command

    command.revoke(name, tenant, token_id, as_json)


@app.command()
def send(files: Files, as_json: AsJson = False) -> None:
    """Publish files' turns to Kafka, read as `score` reads them. Exits 1 if a line was bad."""
    from stream_app.cli import stream as command

    raise typer.Exit(command.send(files, as_json))


@app.command()
def tail(
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest action.")] = False,
    session: Annotated[str | None, typer.Option(help="Show only this session.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many actions.")] = None,
    as_json: AsJson = False,
) -> None:
    """Watch actions on Kafka."""
    from stream_app.cli import stream as command

    command.tail(from_start, session, count, as_json)


@app.command()
def erase(
    sessions: Annotated[list[str] | None, typer.Argument(metavar="[SESSION]...", help="Session ids.")] = None,
    session: Annotated[list[str] | None, typer.Option(help="A session id, as an option.")] = None,
    actor: Annotated[str | None, typer.Option(help="Erase every session of this actor.")] = None,
    tenant: Tenant = None,
    source: Annotated[
        str | None, typer.Option(help=f"{SOURCE_HELP} Default: Kafka if set, else TURNWATCH_DATA_DIR.")
    ] = None,
    wait_s: Annotated[float, typer.Option("--wait", min=0, help="Seconds to wait for the workers.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Remove sessions' text from the store and the evidence. Restrictions and the audit stay."""
    from stream_app.cli import erase as command

    named = [*(sessions or ()), *(session or ())]
    raise typer.Exit(command.erase(named, actor, tenant or None, source, wait_s, as_json))


@audit_app.command()
def verify(source: Annotated[str, typer.Argument(help=SOURCE_HELP)], as_json: AsJson = False) -> None:
    """Check every signature, chain and checkpoint. Exits 1 on any damage."""
    from stream_app.cli import audit as command

    raise typer.Exit(command.verify(source, as_json))


@audit_app.command()
def show(
    session: Annotated[str, typer.Argument(help="The session id.")],
    source: Annotated[
        str | None, typer.Option(help=f"{SOURCE_HELP} Default: Kafka if set, else TURNWATCH_DATA_DIR.")
    ] = None,
    tenant: Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Tell one session's story: its turns, verdicts and actions."""
    from stream_app.cli import audit as command

    raise typer.Exit(command.show(session, source, tenant or None, as_json))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
    try:
        app()
    except Exception as error:
        from stream_app.cli.terminal import complain
        from stream_app.model.errors import TurnwatchError

        if not isinstance(error, TurnwatchError):
            raise
        complain(str(error))
        sys.exit(2)
