import json
import time

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_app.audit.keys import Keyring, Purpose
from stream_app.audit.secret import local_keyring
from stream_app.model.settings import load_settings
from stream_app.pipeline.embedded.jsonl_log import JsonlLog
from stream_app.pipeline.revocations import Revocations
from stream_app.web.auth import Authenticator, AuthError, Caller, Role, tokens
from tests.cli.in_process import run_turnwatch

KEYRING = Keyring("the secret")
ANA = Caller("ana", frozenset({Role.REVIEWER}), "acme", frozenset({"payments"}))


def authenticator(keyring=KEYRING, **options):
    nothing_revoked = Revocations(clock=lambda: 0)
    nothing_revoked.confirm(0)
    return Authenticator(keyring, nothing_revoked, **options)


def caller_of(bearer, keyring=KEYRING):
    """Without an OIDC provider, authentication never waits, so it needs no loop."""
    with pytest.raises(StopIteration) as finished:
        authenticator(keyring).authenticate(bearer).send(None)
    return finished.value.value


def signed(purpose=Purpose.TOKEN, algorithm="HS256", **changes):
    claims = jwt.decode(tokens.issue(KEYRING, ANA, 60)[0], options={"verify_signature": False}) | changes
    key = None if algorithm == "none" else jwt.Key.load(KEYRING.key(KEYRING.key_id, purpose), algorithm)
    present = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(present, key, algorithm, {"kid": KEYRING.key_id})


def test_the_command_prints_only_a_token_that_names_its_holder():
    printed = run_turnwatch("token", "ana", "--role", "reviewer", "--tenant", "acme", "--queue", "payments")
    (bearer,) = printed.stdout.splitlines()
    assert caller_of(bearer, local_keyring(load_settings())) == ANA


def test_a_token_with_no_tenant_or_queue_is_not_confined():
    printed = run_turnwatch(
        "token", "g", "--role", "gateway", "--role", "Analyst", "--expires", "2h", "--json"
    )
    report = json.loads(printed.stdout)
    claims = jwt.decode(report["token"], options={"verify_signature": False})
    expected = Caller("g", frozenset({Role.GATEWAY, Role.ANALYST}), None, None)
    assert caller_of(report["token"], local_keyring(load_settings())) == expected
    assert (claims["jti"], claims["exp"] - int(claims["iat"])) == (report["id"], 7200)


def test_tokens_are_issued_and_revoked_while_an_engine_holds_the_data_folder():
    log = JsonlLog(load_settings().data_dir, print, durable=False)
    try:
        assert run_turnwatch("token", "ana", "--role", "admin").stdout.count(".") == 2
        assert "Revoked" in run_turnwatch("revoke", "--id", "abc").stdout
    finally:
        log.close()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["ana", "--tenant", ""], "--tenant"),
        (["ana", "--tenant", " "], "--tenant"),
        (["ana", "--queue", ""], "--queue"),
        (["ana", "--role", "root"], "--role"),
        ([""], "NAME"),
        (["a" * 257], "NAME"),
        (["ana\u200b"], "NAME"),
        *((["ana", "--expires", bad], "--expires") for bad in ("0d", "30", "never", "-1h", "3651d")),
    ],
)
def test_a_bad_argument_is_named_and_no_token_is_printed(arguments, named):
    printed = run_turnwatch("token", "--role", "admin", *arguments, expect=2)
    assert named in printed.stderr
    assert printed.stdout == ""


def test_with_kafka_no_secret_is_made_up():
    printed = run_turnwatch("token", "a", "--role", "admin", env={"TURNWATCH_KAFKA": "localhost:1"}, expect=2)
    assert "TURNWATCH_SECRET" in printed.stderr


def test_a_token_outlives_a_rotation_only_while_its_secret_is_listed():
    bearer, _ = tokens.issue(KEYRING, ANA, 60)
    assert caller_of(bearer, Keyring("a new secret", ["the secret"])) == ANA
    with pytest.raises(AuthError, match="not signed with a secret"):
        caller_of(bearer, Keyring("a new secret"))


async def test_a_remembered_token_is_not_verified_again_and_still_expires(monkeypatch):
    bearer, credential = tokens.issue(KEYRING, ANA, 60)
    now = time.time()
    gate = authenticator(clock=lambda: now)
    await gate.authenticate(bearer)
    monkeypatch.delattr(tokens, "verify")
    assert await gate.authenticate(bearer) == ANA
    now = credential.expires_at
    with pytest.raises(AuthError, match="expired"):
        await gate.authenticate(bearer)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exp": None}, "no exp"),
        ({"iat": None}, "no iat"),
        ({"exp": 1}, "expired"),
        ({"iat": 2**40}, "not valid yet"),
        ({"aud": "other"}, "audience"),
        ({"tenant": ""}, "tenant"),
        ({"roles": ["root"]}, "none of these roles"),
        ({"algorithm": "none"}, "algorithm"),
        ({"purpose": Purpose.CONTROL}, "signature"),
    ],
)
def test_a_flawed_token_is_refused_with_its_cause(changes, cause):
    assert caller_of(signed()) == ANA
    with pytest.raises(AuthError, match=cause):
        caller_of(signed(**changes))


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5), lambda inner: st.lists(inner, max_size=2)
)
HEADERS = st.fixed_dictionaries(
    {"alg": st.just("HS256") | JSON},
    optional={"kid": st.just(KEYRING.key_id) | JSON, "crit": JSON, "b64": JSON},
)


@given(
    st.text(st.characters())
    | HEADERS.map(lambda h: jwt.utils.base64url_encode(json.dumps(h).encode()).decode() + ".e30.AAAA")
)
def test_any_other_text_is_an_auth_error(bearer):
    with pytest.raises(AuthError):
        caller_of(bearer)


@pytest.mark.parametrize(
    "bearer",
    ["\udcff.a.b", "a" * 20_000, jwt.utils.base64url_encode(b"[" * 9000).decode() + ".e30.AAAA"],
    ids=["not_unicode", "long", "deep"],
)
def test_an_odd_token_is_an_auth_error(bearer):
    with pytest.raises(AuthError):
        caller_of(bearer)
