"""The tokens that were ended early, as one server knows them.

A revocation is not signed. It can only take access away, and it must still count after the secret is changed.
"""

import math
import time
from collections.abc import Callable
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ValidationError, model_validator

from stream_app.model.errors import OutageError, TurnwatchError, describe_invalid

TRUSTED_FOR_S = 10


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

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


class Revocations:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._token_ids: set[str] = set()
        self._ended_at: dict[tuple[str, str | None], float] = {}
        self._complete_at = -math.inf

    def read(self, record: bytes) -> None:
        try:
            self.add(Revocation.model_validate_json(record))
        except ValidationError as error:
            raise TurnwatchError(describe_invalid(error)) from None

    def add(self, revocation: Revocation) -> None:
        if revocation.token_id is not None:
            self._token_ids.add(revocation.token_id)
        if revocation.name is not None:
            holder = revocation.name, revocation.tenant
            self._ended_at[holder] = max(revocation.at.timestamp(), self._ended_at.get(holder, -math.inf))

    def confirm(self, complete_at: float) -> None:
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
