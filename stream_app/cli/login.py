"""Who is running a command."""

import getpass

from stream_app.model.errors import TurnwatchError


def login_name(option: str) -> str:
    """`option` is how the command takes a name instead."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise TurnwatchError(f"This user has no login name. Give {option}.") from None
