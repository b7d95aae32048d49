"""Reads the TOML files that operators write. `name`, such as "The policy x.toml", starts each error."""

import tomllib
from pathlib import Path
from typing import Any

from stream_app.model.errors import TurnwatchError

# A policy travels whole in one Kafka record, and in checkpoints.
MOST_BYTES = 256 * 1024


def read_toml_text(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        _check_size(data, name)
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise TurnwatchError(f"Cannot read {name[0].lower()}{name[1:]}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TurnwatchError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        _check_size(text.encode(), name)
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TurnwatchError(f"{name} is not valid TOML: {error}") from error


def _check_size(data: bytes, name: str) -> None:
    if len(data) > MOST_BYTES:
        raise TurnwatchError(f"{name} is larger than {MOST_BYTES // 1024} KiB.")
