"""`turnwatch erase`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import ValidationError

from stream_app.audit.keys import Keyring
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.process import open_context, run
from stream_app.cli.source import source_folder
from stream_app.cli.terminal import complain, counted, out, print_json
from stream_app.kafka.backend import open_kafka_hub
from stream_app.kafka.connection import Cluster
from stream_app.kafka.signing import check_secret
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.inbound import Envelope
from stream_app.model.settings import Settings, load_settings
from stream_app.pipeline.embedded.backend import open_embedded_hub
from stream_app.pipeline.embedded.engine import STORE_FILE, Mode
from stream_app.pipeline.erasure import Erased, erase_text
from stream_app.pipeline.hub import Hub


def erase(
    session_ids: list[str],
    actor_id: str | None,
    tenant: str | None,
    source: str | None,
    wait_s: float,
    as_json: bool,
) -> int:
    if not session_ids and not actor_id:
        raise TurnwatchError("Name the sessions to erase, or an actor with --actor.")
    try:
        for session_id in session_ids or ["any"]:
            Envelope(session_id=session_id, tenant=tenant, actor_id=actor_id)
    except ValidationError as error:
        raise TurnwatchError(f"That is not an id. {describe_invalid(error)}") from None
    settings = load_settings()
    folder = source_folder(source, settings)
    keyring = local_keyring(settings, generate=False) if folder else shared_keyring(settings)

    async def work() -> Erased:
        async with _hub(folder, settings, keyring) as hub:
            return await erase_text(hub, keyring, tenant, session_ids, actor_id, wait_s)

    outcome = run(work(), settings)
    if as_json:
        print_json(outcome)
    else:
        out.print(f"Erased the text of {counted(len(outcome.erased), 'session')}.")
    problems = _problems(outcome)
    for problem in problems:
        complain(problem)
    return int(bool(problems))


def _problems(outcome: Erased) -> list[str]:
    problems = []
    if outcome.unknown:
        problems.append(f"No such session: {', '.join(outcome.unknown)}. Does it need --tenant?")
    if outcome.queued:
        problems.append(
            f"No worker has yet erased {counted(len(outcome.queued), 'session')}. The request stays queued."
        )
    if not outcome.caught_up:
        problems.append("Earlier turns are still waiting for a worker. Run this again once they are decided.")
    elif not (outcome.erased or problems):
        problems.append("That actor has no sessions. Does it need --tenant?")
    return problems


@asynccontextmanager
async def _hub(folder: Path | None, settings: Settings, keyring: Keyring) -> AsyncIterator[Hub]:
    if folder is None:
        cluster = Cluster.of(settings)
        await check_secret(cluster, keyring)
        async with open_kafka_hub(cluster) as hub:
            yield hub
        return
    mode = Mode.LIVE if (folder / STORE_FILE).exists() else Mode.AMEND_RUN
    async with (
        open_context(settings, None, keyring, judges=mode is Mode.LIVE) as context,
        open_embedded_hub(folder, mode, context) as hub,
    ):
        yield hub
