"""Opens a SOURCE for a command that adds control events to it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import ValidationError

from stream_app.audit.keys import Keyring
from stream_app.cli.process import open_context
from stream_app.kafka.backend import open_kafka_hub
from stream_app.kafka.connection import Cluster
from stream_app.kafka.signing import check_secret
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.inbound import Envelope
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.backend import open_embedded_hub
from stream_app.pipeline.embedded.engine import STORE_FILE, Mode
from stream_app.pipeline.embedded.permanent_file import PermanentFile
from stream_app.pipeline.hub import Hub


def check_ids(session_ids: list[str], tenant: str | None, person: str | None) -> None:
    try:
        for session_id in session_ids or ["any"]:
            Envelope(session_id=session_id, tenant=tenant, actor_id=person)
    except ValidationError as error:
        raise TurnwatchError(f"That is not an id. {describe_invalid(error)}") from None


@asynccontextmanager
async def open_hub(folder: Path | None, settings: Settings, keyring: Keyring) -> AsyncIterator[Hub]:
    if folder is None:
        cluster = Cluster.of(settings)
        await check_secret(cluster, keyring)
        async with open_kafka_hub(cluster) as hub:
            yield hub
        return
    mode = Mode.LIVE if (folder / STORE_FILE).exists() else Mode.AMEND_RUN
    policies = PermanentFile(folder, "policies") if mode is Mode.LIVE else None
    async with (
        open_context(settings, None, keyring, judges=mode is Mode.LIVE, policies=policies) as context,
        open_embedded_hub(folder, mode, context) as hub,
    ):
        yield hub
