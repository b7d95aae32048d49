"""Turns a bearer token into a caller. A signature is checked once; expiry and revocation, every time."""

import time
from collections import OrderedDict
from collections.abc import Callable

from stream_app.audit.keys import Keyring
from stream_app.pipeline.revocations import Revocations
from stream_app.web.auth import oidc, tokens
from stream_app.web.auth.caller import AuthError, Caller, Credential
from stream_app.web.auth.claims import EXPIRED, read_header

TOKEN_CHARS = 16_384
_REMEMBERED_TOKENS = 4096


class Authenticator:
    def __init__(
        self,
        keyring: Keyring,
        revocations: Revocations,
        provider: oidc.Provider | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._keyring, self._revocations, self._provider, self._clock = keyring, revocations, provider, clock
        self._verified: OrderedDict[str, Credential] = OrderedDict()

    async def authenticate(self, bearer: str) -> Caller:
        """Takes the token without `Bearer `. Raises AuthError, or OutageError if it cannot be checked."""
        credential = self._remembered(bearer) or await self._verify(bearer)
        caller = credential.caller
        if self._clock() >= credential.expires_at:
            raise AuthError(EXPIRED)
        if self._revocations.cover(caller.name, caller.tenant, credential.token_id, credential.issued_at):
            raise AuthError("The token has been revoked.")
        return caller

    def _remembered(self, bearer: str) -> Credential | None:
        credential = self._verified.get(bearer)
        if credential is None:
            return None
        if (
            credential.provider_key
            and self._provider
            and not self._provider.still_lists(credential.provider_key)
        ):
            return None
        self._verified.move_to_end(bearer)
        return credential

    async def _verify(self, bearer: str) -> Credential:
        if len(bearer) > TOKEN_CHARS:
            raise AuthError(f"The token is longer than {TOKEN_CHARS:,} characters.")
        header = read_header(bearer)
        if header.get("alg") == tokens.ALGORITHM:
            credential = tokens.verify(self._keyring, bearer, header.get("kid"))
        elif self._provider and header.get("alg") in oidc.ALGORITHMS:
            credential = await self._provider.verify(bearer, header.get("kid"))
        else:
            raise AuthError("The token's algorithm is not accepted.")
        self._verified[bearer] = credential
        if len(self._verified) > _REMEMBERED_TOKENS:
            self._verified.popitem(last=False)
        return credential
