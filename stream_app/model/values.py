"""A dataclass that is frozen for the type checker alone.

One that is frozen at run time takes three times as long to make, and every decision makes several.
"""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def value(cls: type[T]) -> type[T]:
    return dataclass(cls)
