"""Failures that have a meaning beyond the module that raises them."""

from pydantic import ValidationError


class TurnwatchError(Exception):
    """Something that the user can fix. The message says what, and is shown without a traceback."""


class OutageError(TurnwatchError):
    """The log or the store does not answer. A running worker waits and tries again."""


class OutOfStepError(TurnwatchError):
    """The store or the log is not as this worker left it: it lost data, or another worker took over."""


def describe_invalid(error: ValidationError, limit: int = 5) -> str:
    """Names each bad key and what is wrong with it. Values stay out: they can be secrets or user text."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:limit]:
        key = ".".join(str(part) for part in problem["loc"])
        cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        cause = cause.removeprefix("Value error, ")
        problems.append(f"{key}: {cause}" if key else cause)
    return "; ".join(problems)
