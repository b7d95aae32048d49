import asyncio
import time
from datetime import UTC, datetime

import aiohttp
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from stream_app.audit.keys import Keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.server_parts import open_authenticator
from stream_app.model.environment import from_environment
from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.server_settings import ServerSettings
from stream_app.model.settings import load_settings
from stream_app.pipeline.revocations import Revocation, Revocations
from stream_app.web.auth import Authenticator, AuthError, Caller, Role, oidc, tokens
from tests.support.loopback import eventually, serving

KEYRING = Keyring("the secret")
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
ANA = Caller("ana", frozenset({Role.REVIEWER}), None, None)


class IdentityProvider:
    """Each key's id is its algorithm."""

    def __init__(self):
        self.listed, self.extra_keys, self.discovery = ["ES256"], [], {}
        self.fetches, self.failure, self.now = 0, None, 0
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | self.discovery)
        self.fetches += 1
        await self.answering.wait()
        if self.failure:
            return web.Response(**self.failure)
        keys = [
            jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True) | {"kid": name}
            for name in self.listed
        ]
        return web.json_response({"keys": keys + self.extra_keys})

    def token(self, algorithm="ES256", *, key=None, headers=None, **changes):
        now = int(time.time())
        claims = {
            "iss": self.url,
            "aud": "gate",
            "sub": "ana",
            "iat": now,
            "exp": now + 600,
            "roles": ["reviewer", "staff"],
        } | changes
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(
            present,
            jwt.Key.load(key or KEYS[algorithm], algorithm),
            algorithm,
            {"kid": algorithm} if headers is None else headers,
        )

    def gate(self, **settings):
        server = ServerSettings(oidc_issuer=self.url, oidc_audience="gate", **settings)
        self.client = oidc.Provider(server, self.http, lambda: self.now)
        nothing_revoked = Revocations(lambda: 0)
        nothing_revoked.confirm(0)
        return Authenticator(KEYRING, nothing_revoked, self.client)


@pytest.fixture
async def idp():
    provider = IdentityProvider()
    async with serving(provider.handle) as provider.url, aiohttp.ClientSession() as provider.http:
        yield provider


async def test_a_server_accepts_both_kinds_of_token_and_revokes_a_subject(idp, monkeypatch):
    monkeypatch.setenv("TURNWATCH_OIDC_ISSUER", idp.url)
    monkeypatch.setenv("TURNWATCH_OIDC_AUDIENCE", "gate")
    settings, ben = load_settings(), idp.token(sub="ben")
    await permanent_log(settings, "revocations").append(Revocation(at=datetime.now(UTC), name="ben").encode())
    async with open_authenticator(settings, KEYRING) as gate:
        assert await gate.authenticate(idp.token()) == ANA
        assert await gate.authenticate(tokens.issue(KEYRING, ANA, 60)[0]) == ANA
        with pytest.raises(AuthError, match="revoked"):
            await gate.authenticate(ben)
    assert idp.fetches == 1


@pytest.mark.parametrize("algorithm", KEYS)
async def test_each_kind_of_key_works_and_a_sole_key_needs_no_id(idp, algorithm):
    idp.listed, idp.discovery = [algorithm], {"jwks_uri": None}
    gate = idp.gate(oidc_jwks_url=f"{idp.url}/keys")
    assert await gate.authenticate(idp.token(algorithm)) == ANA
    assert await gate.authenticate(idp.token(algorithm, headers={})) == ANA


async def test_claims_are_found_by_path_and_by_a_name_with_dots(idp):
    gate = idp.gate(
        oidc_roles_claim="access.my.app.roles",
        oidc_tenant_claim="https://a.example/org",
        oidc_queues_claim="q",
    )
    claims = {"access": {"my.app": {"roles": "analyst"}}, "https://a.example/org": 7, "q": []}
    expected = Caller("ana", frozenset({Role.ANALYST}), "7", frozenset())
    assert await gate.authenticate(idp.token(**claims)) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"org": None}, "no org claim"),
        ({"org": ""}, "org claim must"),
        ({"org": ["acme", "beta"]}, "org claim must"),
        ({"queues": None}, "no queues claim"),
        ({"roles": None}, "no roles claim"),
        ({"roles": "not admin"}, "none of these roles"),
        ({"roles": {"admin": False}}, "roles claim must"),
        ({"sub": "a" * 257}, "sub claim must"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"aud": "other"}, "audience"),
        ({"aud": None}, "no aud claim"),
        ({"exp": None}, "no exp claim"),
        ({"iat": None}, "no iat claim"),
        ({"exp": "99999999999"}, "exp claim must"),
        ({"exp": int(time.time()) - 1}, "expired"),
        ({"key": ec.generate_private_key(ec.SECP256R1())}, "signature"),
        ({"algorithm": "RS256", "headers": {"kid": "ES256"}}, "algorithm"),
    ],
)
async def test_a_flawed_token_is_refused_with_its_cause(idp, changes, cause):
    gate, good = (
        idp.gate(oidc_tenant_claim="org", oidc_queues_claim="queues"),
        {"org": "acme", "queues": ["a"]},
    )
    assert (await gate.authenticate(idp.token(**good))).tenant == "acme"
    with pytest.raises(AuthError, match=cause):
        await gate.authenticate(idp.token(**good | changes))


async def test_a_shared_key_in_the_providers_list_signs_nothing(idp):
    idp.extra_keys = [{"kty": "oct", "kid": "HS256", "k": jwt.utils.base64url_encode(b"k" * 32).decode()}]
    with pytest.raises(AuthError):
        await idp.gate().authenticate(idp.token("HS256", key=b"k" * 32))


async def test_a_new_key_is_picked_up_and_a_withdrawn_one_ends_remembered_tokens(idp):
    gate, old, new = idp.gate(), idp.token(), idp.token("EdDSA")
    await gate.authenticate(old)
    idp.listed, idp.now = ["ES256", "EdDSA"], oidc.FETCH_GAP_S
    assert await gate.authenticate(new) == await gate.authenticate(old) == ANA
    idp.listed, idp.now = ["EdDSA"], idp.now + oidc.REFRESH_S
    refreshing = asyncio.create_task(idp.client.keep_fresh())
    with pytest.raises(AuthError, match="not signed with a key"):
        await eventually(lambda: is_not_ana(gate, old))
    refreshing.cancel()


async def is_not_ana(gate, bearer):
    return await gate.authenticate(bearer) != ANA


async def test_unknown_key_ids_share_one_fetch_and_hold_up_no_known_key(idp):
    gate = idp.gate()
    await gate.authenticate(idp.token())
    idp.now += oidc.FETCH_GAP_S
    idp.answering.clear()
    unknown = [gate.authenticate(idp.token(headers={"kid": f"k{n}"})) for n in range(100)]
    waiting = asyncio.gather(*unknown, return_exceptions=True)
    await eventually(lambda: idp.fetches == 2)
    assert (await gate.authenticate(idp.token(sub="ben"))).name == "ben"
    idp.answering.set()
    assert {type(result) for result in await waiting} == {AuthError}
    assert idp.fetches == 2


@pytest.mark.parametrize(
    "failure",
    [
        {"status": 503},
        {"status": 302, "headers": {"location": "/keys"}},
        {"text": "<html>"},
        {"text": "[]"},
        {"text": '{"keys": []}'},
        {"text": '{"keys": [{"kty": "RSA", "n": 1}, {"kty": ["EC"]}, 3]}'},
        {"text": " " * 2**21},
    ],
    ids=["error", "redirect", "html", "list", "no_keys", "bad_keys", "huge"],
)
async def test_a_failing_provider_is_an_outage_until_it_is_back(idp, failure):
    gate, idp.failure = idp.gate(), failure
    for _ in range(2):
        with pytest.raises(OutageError):
            await gate.authenticate(idp.token())
    assert idp.fetches == 1
    idp.failure, idp.now = None, oidc.FETCH_GAP_S
    assert await gate.authenticate(idp.token()) == ANA


async def test_known_keys_outlast_the_provider_for_an_hour(idp):
    gate, bearer = idp.gate(), idp.token()
    await gate.authenticate(bearer)
    idp.failure, idp.now = {"status": 500}, oidc.TRUSTED_FOR_S - 1
    with pytest.raises(OutageError):
        await gate.authenticate(idp.token("EdDSA"))
    assert await gate.authenticate(bearer) == ANA
    idp.now += 1
    with pytest.raises(OutageError):
        await gate.authenticate(bearer)


async def test_discovery_for_another_issuer_is_not_followed(idp):
    idp.discovery = {"issuer": f"{idp.url}/other"}
    with pytest.raises(OutageError):
        await idp.gate().authenticate(idp.token())
    assert idp.fetches == 0


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"ISSUER": "https://id.example"}, "OIDC_AUDIENCE"),
        ({"AUDIENCE": "gate"}, "OIDC_ISSUER"),
        ({"TENANT_CLAIM": "org"}, "OIDC_ISSUER"),
        ({"ISSUER": "http://id.example", "AUDIENCE": "gate"}, "OIDC_ISSUER: expected an https"),
        (
            {"ISSUER": "https://id.example", "AUDIENCE": "gate", "JWKS_URL": "http://localhost.example"},
            "JWKS_URL",
        ),
        ({"ISSUER": "https://id.example", "AUDIENCE": "gate", "TENANT_CLAIM": " "}, "OIDC_TENANT_CLAIM"),
        ({"TENANT_CLAM": "org"}, "Did you mean TURNWATCH_OIDC_TENANT_CLAIM"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, values, named):
    for name, value in values.items():
        monkeypatch.setenv(f"TURNWATCH_OIDC_{name}", value)
    with pytest.raises(TurnwatchError, match=named):
        load_settings()
        from_environment(ServerSettings)
