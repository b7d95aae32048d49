"""The deployment's own tokens: JWTs under a key that is derived from its secret."""

import secrets
import time

import jwt

from stream_app.audit.keys import Keyring, Purpose
from stream_app.web.auth.caller import AuthError, Caller, Credential
from stream_app.web.auth.claims import ClaimNames, read_credential, verified_claims

ALGORITHM = "HS256"
_US = "turnwatch"


def issue(keyring: Keyring, caller: Caller, lifetime_s: int) -> tuple[str, Credential]:
    # The fraction of a second tells a token from just after a revocation from one just before it.
    now, token_id = time.time(), secrets.token_hex(16)
    credential = Credential(caller, token_id, now, int(now) + lifetime_s)
    claims: dict[str, object] = {
        "iss": _US,
        "aud": _US,
        "sub": caller.name,
        "jti": token_id,
        "iat": now,
        "exp": credential.expires_at,
        "roles": sorted(caller.roles),
    }
    if caller.tenant is not None:
        claims["tenant"] = caller.tenant
    if caller.queues is not None:
        claims["queues"] = sorted(caller.queues)
    return jwt.encode(claims, _key(keyring, keyring.key_id), ALGORITHM, {"kid": keyring.key_id}), credential


def verify(keyring: Keyring, bearer: str, key_id: str | None) -> Credential:
    claims = verified_claims(bearer, _key(keyring, key_id or ""), [ALGORITHM], _US, _US)
    tenant, queues = (name if name in claims else None for name in ("tenant", "queues"))
    return read_credential(claims, ClaimNames("roles", tenant, queues))


def _key(keyring: Keyring, key_id: str) -> jwt.Key:
    key = keyring.key(key_id, Purpose.TOKEN)
    if key is None:
        raise AuthError("The token was not signed with a secret of this deployment.")
    return jwt.Key.from_secret(key, ALGORITHM)
