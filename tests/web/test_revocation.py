import asyncio
import json
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from stream_app.audit.keys import Keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.server_parts import open_authenticator
from stream_app.kafka import permanent_topic
from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.settings import load_settings
from stream_app.pipeline.revocations import TRUSTED_FOR_S, Revocation, Revocations
from stream_app.web.auth import Authenticator, AuthError, Caller, Role, tokens
from tests.cli.in_process import run_turnwatch
from tests.support.deployment import Deployment, wait_until
from tests.support.loopback import eventually

KEYRING = Keyring("the secret")


def revocation_log(settings):
    return permanent_log(settings, "revocations")


def issue(name, tenant=None):
    return tokens.issue(KEYRING, Caller(name, frozenset({Role.ADMIN}), tenant), 600)


def now(**target):
    return Revocation(at=datetime.now(UTC), **target).encode()


async def refuses(gate, bearer):
    try:
        await gate.authenticate(bearer)
    except AuthError as error:
        return "revoked" in str(error)
    return False


@pytest.fixture
def on_kafka(monkeypatch, kafka, prefix, tmp_path):
    monkeypatch.setenv("TURNWATCH_KAFKA", kafka)
    monkeypatch.setenv("TURNWATCH_PREFIX", prefix)
    with Deployment(kafka, "redis://127.0.0.1", prefix, tmp_path) as deployment:  # Redis is never used
        yield deployment


@pytest.fixture(params=["embedded", "kafka"])
def settings(request):
    if request.param == "kafka":
        request.getfixturevalue("on_kafka")
    return load_settings()


async def test_a_revocation_reaches_every_running_server_and_those_that_start_later(settings):
    (old, _), (other, _) = issue("ana"), issue("ben")
    async with open_authenticator(settings, KEYRING) as one, open_authenticator(settings, KEYRING) as two:
        assert not await refuses(one, old) and not await refuses(two, old)
        revocation = now(name="ana")
        new, _ = issue("ana")
        await revocation_log(settings).append(revocation)
        await eventually(lambda: refuses(one, old))
        await eventually(lambda: refuses(two, old))
    async with open_authenticator(settings, Keyring("rotated", ["the secret"])) as later:
        assert [await refuses(later, bearer) for bearer in (old, new, other)] == [True, False, False]


def test_the_command_ends_a_name_in_one_tenant_a_name_everywhere_or_one_token(settings):
    issued = [
        issue("ana", "acme"),
        issue("ana", "beta"),
        issue("ana"),
        issue("ben", "acme"),
        issue("cy"),
        issue("cy"),
    ]
    run_turnwatch("revoke", "ana", "--tenant", "acme")
    run_turnwatch("revoke", "ben")
    whole_second = int(time.time())
    report = json.loads(run_turnwatch("revoke", "--id", issued[4][1].token_id, "--json").stdout)
    assert "revocations" in report["recorded_in"]

    async def check():
        async with open_authenticator(settings, KEYRING) as gate:
            assert [await refuses(gate, bearer) for bearer, _ in issued] == [
                True,
                False,
                False,
                True,
                True,
                False,
            ]
        await revocation_log(settings).load(known := Revocations())
        # As an OIDC provider would date a token that it issued straight after the command.
        assert not known.cover("ben", "acme", None, whole_second)

    asyncio.run(check())


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [""],
        ["ana", "--id", "x"],
        ["--id", "x", "--tenant", "t"],
        ["ana", "--tenant", ""],
        [issue("ana")[0]],
    ],
    ids=["nothing", "empty", "both", "id_with_tenant", "empty_tenant", "a_token"],
)
def test_an_unclear_command_revokes_nothing(arguments):
    assert run_turnwatch("revoke", *arguments, expect=2).stderr.startswith("turnwatch: ")
    assert not (load_settings().data_dir / "revocations.jsonl").exists()


async def test_a_server_that_has_lost_touch_accepts_nobody_until_it_has_caught_up(settings):
    skew_s = 0
    known, log, (bearer, _) = (
        Revocations(lambda: time.monotonic() + skew_s),
        revocation_log(settings),
        issue("ana"),
    )
    gate = Authenticator(KEYRING, known)
    with pytest.raises(OutageError):
        await gate.authenticate(bearer)
    await log.load(known)
    await gate.authenticate(bearer)
    skew_s = TRUSTED_FOR_S + 1
    with pytest.raises(OutageError):
        await gate.authenticate(bearer)
    await log.load(known)
    assert (await gate.authenticate(bearer)).name == "ana"


async def test_the_file_may_be_saved_by_an_editor():
    settings, (ana, _), (ben, _) = load_settings(), issue("ana"), issue("ben")
    line = now(name="ana").decode()
    (settings.data_dir / "revocations.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n{line}".encode())
    await revocation_log(settings).append(now(name="ben"))
    async with open_authenticator(settings, KEYRING) as gate:
        assert await refuses(gate, ana) and await refuses(gate, ben)


async def test_a_damaged_line_stops_the_start_and_is_named():
    settings = load_settings()
    (settings.data_dir / "revocations.jsonl").write_text('\n{"at": "2030-01-01T00:00:00Z", "nam')
    with pytest.raises(TurnwatchError, match=r"Line 2 of .*revocations\.jsonl"):
        async with open_authenticator(settings, KEYRING):
            pass


async def test_the_topic_has_one_partition_keeps_everything_and_survives_a_stray_record(on_kafka):
    settings, (bearer, _) = load_settings(), issue("ana")
    await revocation_log(settings).load(Revocations())
    on_kafka.produce([b"not JSON"], topic="revocations", partition=0)
    await revocation_log(settings).append(now(name="ana"))
    async with open_authenticator(settings, KEYRING) as gate:
        assert await refuses(gate, bearer)
    (described,) = on_kafka.admin.describe_configs(
        [ConfigResource("topic", f"{settings.prefix}.revocations")]
    ).values()
    values = {name: entry.value for name, entry in described.result(30).items()}
    assert (values["retention.ms"], values["cleanup.policy"]) == ("-1", "delete")
    assert on_kafka.partitions("revocations") == [0]


async def test_a_topic_that_would_forget_revocations_is_refused(on_kafka):
    topic = NewTopic(f"{on_kafka.prefix}.revocations", 1, 1, config={"retention.ms": "86400000"})
    on_kafka.admin.create_topics([topic])[topic.topic].result(30)
    wait_until(lambda: on_kafka.partitions("revocations"))
    with pytest.raises(TurnwatchError, match=r"needs retention\.ms=-1"):
        await revocation_log(load_settings()).load(Revocations())


async def test_losing_the_broker_is_an_outage_that_leaves_no_task_behind(own_kafka, monkeypatch):
    monkeypatch.setenv("TURNWATCH_KAFKA", own_kafka.bootstrap)
    monkeypatch.setattr(permanent_topic, "_PATIENCE_S", 3)
    log, known, tasks = revocation_log(load_settings()), Revocations(), asyncio.all_tasks()
    await log.append(now(token_id="t"))
    following = asyncio.create_task(log.follow(known))
    known.confirm(known.clock() + 600)
    await eventually(lambda: known.cover("ana", None, "t", 0))
    own_kafka.kill()
    await asyncio.wait([following])
    assert not following.cancelled() and isinstance(following.exception(), OutageError)
    await eventually(lambda: asyncio.all_tasks() == tasks)
