"""Finds the deployment's secret. Without Kafka, one is generated in the data folder."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from stream_app.audit.keys import Keyring
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import Settings


def shared_keyring(settings: Settings) -> Keyring:
    """For Kafka, where every process must hold the same secret."""
    if settings.secret is None:
        raise TurnwatchError(
            "TURNWATCH_SECRET is not set. It signs the audit, and every worker needs the same one. "
            "Make one with: python -c 'import secrets; print(secrets.token_hex(32))'"
        )
    return _keyring(settings.secret.get_secret_value(), settings)


def local_keyring(settings: Settings, *, generate: bool = True) -> Keyring:
    if settings.secret:
        return shared_keyring(settings)
    path = settings.data_dir / "secret"
    try:
        if generate and not path.exists():
            _generate(path)
        secret = path.read_text().strip()
    except OSError as error:
        raise TurnwatchError(
            f"Cannot use the secret in {path}: {error.strerror}. Set TURNWATCH_SECRET or TURNWATCH_DATA_DIR."
        ) from error
    if not secret:
        raise TurnwatchError(f"The secret in {path} is empty. Restore it, or delete it to get a new one.")
    return _keyring(secret, settings)


def _keyring(secret: str, settings: Settings) -> Keyring:
    others = settings.other_secrets.get_secret_value().split(",") if settings.other_secrets else []
    return Keyring(secret, [other.strip() for other in others if other.strip()])


def _generate(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 0600, and linking it lets only one of two racing processes win.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_hex(32))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
