"""Checks a JWT and reads its claims, for both kinds of token."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jwt

from stream_app.web.auth.caller import NAME_RULE, AuthError, Caller, Credential, Role, is_name

EXPIRED = "The token has expired."
_CLOCK_SKEW_S = 60  # for a token from a clock that is ahead; the authenticator holds it to its exact expiry
_REFUSALS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: EXPIRED,
    jwt.ImmatureSignatureError: "The token is not valid yet.",
    jwt.InvalidSignatureError: "The token's signature does not match.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.InvalidAudienceError: "The token is for another audience.",
    jwt.InvalidAlgorithmError: "The token's algorithm is not accepted.",
}


class ClaimNames(NamedTuple):
    """Where a token has its rights. A claim that is named here must be present."""

    roles: str
    tenant: str | None
    queues: str | None


def read_header(bearer: str) -> dict[str, Any]:
    with _refusals():
        return jwt.get_unverified_header(bearer)


def verified_claims(
    bearer: str, key: jwt.Key | jwt.PyJWK, algorithms: Sequence[str], issuer: str, audience: str
) -> dict[str, Any]:
    with _refusals():
        return jwt.decode(
            bearer,
            key,
            algorithms,
            issuer=issuer,
            audience=audience,
            leeway=_CLOCK_SKEW_S,
            options={"require": ["sub", "iat", "exp"], "enforce_minimum_key_length": True},
        )


def read_credential(claims: dict[str, Any], names: ClaimNames, provider_key: object = None) -> Credential:
    listed = _names(claims, names.roles)
    roles = frozenset(role for role in Role if role in listed)
    if not roles:
        raise AuthError(f"The token's {names.roles} claim has none of these roles: {', '.join(Role)}.")
    caller = Caller(
        name=_name(claims, "sub"),
        roles=roles,
        tenant=_name(claims, names.tenant) if names.tenant else None,
        queues=_names(claims, names.queues) if names.queues else None,
    )
    return Credential(caller, claims.get("jti"), _time(claims, "iat"), _time(claims, "exp"), provider_key)


@contextmanager
def _refusals() -> Iterator[None]:
    """PyJWT's own messages can quote the token."""
    try:
        yield
    except jwt.MissingRequiredClaimError as error:
        raise _missing(error.claim) from None
    except (jwt.PyJWTError, ValueError, RecursionError) as error:
        raise AuthError(_REFUSALS.get(type(error), "The token is not a valid JWT.")) from None


def _missing(path: str) -> AuthError:
    return AuthError(f"The token has no {path} claim.")


def _find(claims: object, path: str) -> object:
    """A claim's own name can hold dots, as in `https://example.com/roles`, and so can a step of a path."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    inner = (_find(claims[key], path[len(key) + 1 :]) for key in claims if path.startswith(f"{key}."))
    return next((value for value in inner if value is not None), None)


def _required(claims: dict[str, Any], path: str) -> object:
    value = _find(claims, path)
    if value is None:
        raise _missing(path)
    return value


def _name(claims: dict[str, Any], path: str) -> str:
    value = _required(claims, path)
    name = str(value) if type(value) is int else value
    if not is_name(name):
        raise AuthError(f"The token's {path} claim must be {NAME_RULE}.")
    return name


def _names(claims: dict[str, Any], path: str) -> frozenset[str]:
    """A string is one name. Splitting it would make an admin of the group `not admin`."""
    value = _required(claims, path)
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise AuthError(f"The token's {path} claim must be a string or a list of strings.")
    return frozenset(items)


def _time(claims: dict[str, Any], name: str) -> float:
    value = claims[name]
    if type(value) not in (int, float) or not 0 <= value < 2**53:
        raise AuthError(f"The token's {name} claim must be a time in seconds.")
    return float(value)
