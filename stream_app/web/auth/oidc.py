"""Tokens from an OIDC provider, and its keys."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, NoReturn

import aiohttp
import jwt
import orjson
import structlog

from stream_app.model.errors import OutageError
from stream_app.model.limits import MIB
from stream_app.model.server_settings import ServerSettings, is_protected_url
from stream_app.web.auth.caller import AuthError, Credential
from stream_app.web.auth.claims import ClaimNames, read_credential, verified_claims

logger = structlog.get_logger()

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
FETCH_GAP_S = 5  # however many unknown key ids arrive
REFRESH_S = 300
TRUSTED_FOR_S = 3600  # how long known keys outlast the provider
_TIMEOUT_S = 5


class Provider:
    def __init__(
        self,
        settings: ServerSettings,
        http: aiohttp.ClientSession,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        assert settings.oidc_issuer and settings.oidc_audience
        self._issuer, self._audience = settings.oidc_issuer, settings.oidc_audience
        self._jwks_url = settings.oidc_jwks_url
        self._names = ClaimNames(
            settings.oidc_roles_claim, settings.oidc_tenant_claim, settings.oidc_queues_claim
        )
        self._http, self._clock = http, clock
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, bearer: str, key_id: str | None) -> Credential:
        if not self._keys_named(key_id):
            await self._refresh()
        keys = self._keys_named(key_id)
        if not keys and self._fetched_at < self._tried_at:
            raise OutageError(
                "The identity provider's keys cannot be fetched, so the token cannot be checked."
            )
        refusal = AuthError("The token was not signed with a key of the identity provider.")
        for key in keys:
            try:
                claims = verified_claims(bearer, key, ALGORITHMS, self._issuer, self._audience)
            except AuthError as error:
                refusal = error
            else:
                return read_credential(claims, self._names, key)
        raise refusal

    def still_lists(self, key: object) -> bool:
        """False after each fetch too, which has a remembered token verified afresh."""
        return key in self._trusted_keys()

    async def keep_fresh(self) -> NoReturn:
        """Without this, a key that the provider withdrew would count until an unknown one came."""
        while True:
            if self._clock() - self._fetched_at >= REFRESH_S:
                await self._refresh()
            await asyncio.sleep(1)

    def _trusted_keys(self) -> list[jwt.PyJWK]:
        return self._keys if self._clock() - self._fetched_at < TRUSTED_FOR_S else []

    def _keys_named(self, key_id: str | None) -> list[jwt.PyJWK]:
        """A token may leave the id out if the provider has only one key."""
        keys = self._trusted_keys()
        return keys if key_id is None and len(keys) == 1 else [key for key in keys if key.key_id == key_id]

    async def _refresh(self) -> None:
        async with self._fetching:
            if self._clock() - self._tried_at < FETCH_GAP_S:
                return
            keys = None
            try:
                async with asyncio.timeout(_TIMEOUT_S):
                    keys = await self._fetch_keys()
            except OutageError as error:
                logger.error("oidc_keys_unavailable", cause=str(error))
            except (aiohttp.ClientError, OSError, ValueError) as error:
                logger.error("oidc_keys_unavailable", cause=type(error).__name__)
            finally:
                self._tried_at = self._clock()
            if keys:
                self._keys, self._fetched_at = keys, self._tried_at

    async def _fetch_keys(self) -> list[jwt.PyJWK]:
        document = await self._get(self._jwks_url or await self._discover())
        try:
            listed = jwt.PyJWKSet.from_dict(document).keys
        except jwt.PyJWTError:
            listed = []
        keys = [key for key in listed if key.algorithm_name in ALGORITHMS and key.public_key_use != "enc"]
        if not keys:
            raise OutageError("The key set has no public signing key.")
        return keys

    async def _discover(self) -> str:
        document = await self._get(f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
        if document.get("issuer") != self._issuer:
            raise OutageError("The discovery document's issuer is not exactly TURNWATCH_OIDC_ISSUER.")
        url = document.get("jwks_uri")
        if not isinstance(url, str) or not is_protected_url(url):
            raise OutageError("The discovery document has no https jwks_uri.")
        return url

    async def _get(self, url: str) -> dict[str, Any]:
        body = bytearray()
        async with self._http.get(url, allow_redirects=False) as response:
            if response.status != 200:
                raise OutageError(f"{response.url.path} answered {response.status}.")
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > MIB:
                    raise OutageError(f"{response.url.path} is larger than 1 MiB.")
        document = orjson.loads(body)
        if not isinstance(document, dict):
            raise OutageError(f"{response.url.path} is not a JSON object.")
        return document
