"""The launcher's one failure."""

from stream_app.model.errors import TurnwatchError


class LaunchError(TurnwatchError):
    """A server, or a program that it needs, could not be fetched or started."""


def last_lines(output: str, count: int = 12) -> str:
    """The end of a program's output, without Java's stack frames."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith(("\tat ", "\t..."))]
    return "\n".join(f"  {line}" for line in lines[-count:])
