"""Reads settings from environment variables, with errors that name the variable."""

from typing import TypeVar

from pydantic import ValidationError
from pydantic_settings import BaseSettings

from stream_app.model.errors import TurnwatchError

S = TypeVar("S", bound=BaseSettings)


def variable_name(group: type[BaseSettings], field: str) -> str:
    """A field's variable: its alias if it has one, else its name behind the group's prefix."""
    known = group.model_fields.get(field)
    if known is None or known.validation_alias:
        return str(known.validation_alias if known else field).upper()
    return f"{group.model_config.get('env_prefix', '')}{field}".upper()


def from_environment(group: type[S]) -> S:
    try:
        return group()
    except ValidationError as error:
        problems = [
            (f"{variable_name(group, str(problem['loc'][0]))}: " if problem["loc"] else "")
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors(include_input=False)
        ]
        raise TurnwatchError("Bad setting. " + "; ".join(problems)) from None
