"""What differs between two policies, key by key."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stream_app.model.policy import Policy


@dataclass(frozen=True)
class Change:
    key: str
    before: Any  # None where it is not set
    after: Any


def changes(before: Policy, after: Policy) -> list[Change]:
    old, new = dict(_values(before.model_dump())), dict(_values(after.model_dump()))
    keys = (key for key in new | old if old.get(key) != new.get(key))
    return [Change(".".join(key), old.get(key), new.get(key)) for key in keys]


def _values(table: dict[str, Any], *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _values(value, *path, key)
        else:
            yield (*path, key), value
