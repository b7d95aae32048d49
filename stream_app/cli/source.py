"""Where a command finds recorded decisions: on Kafka, or in a folder."""

from pathlib import Path

from stream_app.model.errors import TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.model.settings import Settings
from stream_app.pipeline.embedded.jsonl_log import topic_file


def source_folder(source: str | None, settings: Settings) -> Path | None:
    """None means Kafka."""
    if source == "kafka" or (source is None and settings.kafka):
        return None
    folder = Path(source) if source else settings.data_dir
    if not topic_file(folder, Topic.AUDIT).is_file():
        raise TurnwatchError(
            f"{folder} has no audit.jsonl. Name a folder that `score --out` wrote, a data folder, or `kafka`."
        )
    return folder
