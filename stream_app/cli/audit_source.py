"""Opens a SOURCE for reading."""

from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from stream_app.analysis.reading import Source
from stream_app.audit.keys import Keyring
from stream_app.audit.recorded import WHOLE, Reach, RecordedPartition
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.source import source_folder
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.recorded import recorded_in_folder


def open_source(
    source: str | None, settings: Settings, session_id: str | None = None
) -> tuple[AsyncIterator[RecordedPartition], Keyring]:
    """The source's partitions, or only that session's, and the keys to check them with."""
    folder = source_folder(source, settings)
    return recorded_in(folder, settings, session_id)(WHOLE), keyring_for(folder, settings)


def recorded_in(folder: Path | None, settings: Settings, session_id: str | None = None) -> Source:
    """No folder means Kafka."""
    if folder:
        return partial(_only_partition, folder)
    from stream_app.kafka.connection import Cluster
    from stream_app.kafka.recorded import recorded_on_kafka

    return partial(recorded_on_kafka, Cluster.of(settings), session_id)


def keyring_for(folder: Path | None, settings: Settings) -> Keyring:
    # Never a secret that merely lies in the folder: whoever changed the records could have put it there.
    return local_keyring(settings, generate=False) if folder else shared_keyring(settings)


async def _only_partition(folder: Path, reach: Reach) -> AsyncIterator[RecordedPartition]:
    yield recorded_in_folder(folder, reach)
