"""What a valid token says about its holder."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeGuard

from stream_app.model.limits import ID_CHARS

NAME_RULE = f"1 to {ID_CHARS} printable characters, with no space at either end"


class Role(StrEnum):
    GATEWAY = "gateway"
    REVIEWER = "reviewer"
    ANALYST = "analyst"
    ADMIN = "admin"


class AuthError(Exception):
    """The token is not accepted. The message quotes nothing from it, and is safe to show."""


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[Role]
    tenant: str | None = None  # None: not confined to one tenant
    queues: frozenset[str] | None = None  # None: every queue

    def reaches(self, queue: str) -> bool:
        return self.queues is None or queue in self.queues


@dataclass(frozen=True)
class Credential:
    """A token whose signature is good. Times are seconds since 1970."""

    caller: Caller
    token_id: str | None
    issued_at: float
    expires_at: float
    provider_key: object = None  # an OIDC token counts only while its provider still lists this key


def is_name(value: object) -> TypeGuard[str]:
    """For holders, tenants and queues. Two reviewers must not differ by what nobody can see."""
    return (
        isinstance(value, str)
        and 0 < len(value) <= ID_CHARS
        and value.isprintable()
        and value == value.strip()
    )
