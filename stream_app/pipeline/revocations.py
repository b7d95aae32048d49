"""The tokens that were ended early, as one server knows them.

A revocation is not signed. It can only take access away, and it must still count after the secret is changed.
"""

import math
import time
from collections.abc import Callable
from typing import Literal, NoReturn, Protocol, Self

from pydantic import AwareDatetime, BaseModel, model_validator

from stream_app.model.errors import OutageError

TRUSTED_FOR_S = 10
POLL_S = 0.25


class Revocation(BaseModel, frozen=True):
    """Ends one token, or those that were issued to a name until `at`. With no tenant, in every tenant."""

    schema_version: Literal[1] = 1
    at: AwareDatetime
    name: str | None = None
    tenant: str | None = None
    token_id: str | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.name is None) == (self.token_id is None):
            raise ValueError("expected either name or token_id")
        return self


class Revocations:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._token_ids: set[str] = set()
        self._ended_at: dict[tuple[str, str | None], float] = {}
        self._complete_at = -math.inf

    def add(self, revocation: Revocation) -> None:
        if revocation.token_id is not None:
            self._token_ids.add(revocation.token_id)
        if revocation.name is not None:
            holder = revocation.name, revocation.tenant
            self._ended_at[holder] = max(revocation.at.timestamp(), self._ended_at.get(holder, -math.inf))

    def confirm(self, complete_at: float) -> None:
        """Everything that was recorded before this reading of `clock` has been added."""
        self._complete_at = complete_at

    def cover(self, name: str, tenant: str | None, token_id: str | None, issued_at: float) -> bool:
        """Raises OutageError where it would have to say no from stale knowledge."""
        if (
            token_id in self._token_ids
            or issued_at <= self._ended_at.get((name, None), -math.inf)
            or issued_at <= self._ended_at.get((name, tenant), -math.inf)
        ):
            return True
        if self.clock() - self._complete_at > TRUSTED_FOR_S:
            raise OutageError("The list of revoked tokens cannot be read, so no token is accepted for now.")
        return False


class RevocationLog(Protocol):
    """Any method can raise TurnwatchError."""

    where: str

    async def append(self, revocation: Revocation) -> None:
        """Returns once it is durable."""

    async def load(self, known: Revocations) -> None:
        """Adds all that is recorded."""

    async def follow(self, known: Revocations) -> NoReturn:
        """Keeps `known` complete."""
