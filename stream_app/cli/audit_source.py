"""Opens a SOURCE for reading."""

from collections.abc import AsyncIterator
from pathlib import Path

from stream_app.audit.keys import Keyring
from stream_app.audit.recorded import RecordedPartition
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.source import source_folder
from stream_app.kafka.connection import Cluster
from stream_app.kafka.recorded import recorded_on_kafka
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.recorded import recorded_in_folder


def open_source(
    source: str | None, settings: Settings, session_id: str | None = None
) -> tuple[AsyncIterator[RecordedPartition], Keyring]:
    """The source's partitions, or only that session's, and the keys to check them with."""
    if folder := source_folder(source, settings):
        # Never a secret that merely lies in the folder: whoever changed the records could have put it there.
        return _only_partition(folder), local_keyring(settings, generate=False)
    return recorded_on_kafka(Cluster.of(settings), session_id), shared_keyring(settings)


async def _only_partition(folder: Path) -> AsyncIterator[RecordedPartition]:
    yield recorded_in_folder(folder)
