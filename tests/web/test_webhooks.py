import asyncio
import base64
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import orjson
import pytest
from aiohttp import web
from standardwebhooks import Webhook as Verifier
from structlog.testing import capture_logs

from stream_app.cli.server_parts import sending_webhooks
from stream_app.kafka.connection import Cluster
from stream_app.kafka.publisher import Outgoing, Publisher
from stream_app.kafka.topics import create_missing_topics, partition_of
from stream_app.model.errors import TurnwatchError
from stream_app.model.outbound import ActionEvent, ReviewNotice, Topic
from stream_app.model.rulings import Ruled, Ruling
from stream_app.model.settings import load_settings
from stream_app.web import webhooks
from stream_app.web.webhooks_notices import OUTAGE_GAP_S, Notices, may_give_notice
from tests.support.loopback import eventually, serving

SECRETS = ["whsec_" + base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2)]
START = datetime(2030, 1, 1, tzinfo=UTC)
REVIEW = ReviewNotice(
    "r1",
    "tool_call",
    "open",
    "payments",
    "normal",
    START,
    START + timedelta(hours=1),
    False,
    "c1",
    0,
    2,
    False,
)
BLOCKED = Ruling(Ruled.BLOCK, ("tool_score",), "c1", flagged=True, tool_score=8.2)
DOWN = ("judge_unavailable", "server_error")


def action(session_id="s", after_s=0, **fields):
    blank = dict.fromkeys(ActionEvent.__annotations__) | {"reviews": (), "reasons": (), "action": "continue"}
    seq, decided_at = after_s + 1, START + timedelta(seconds=after_s)
    named = {
        "event_id": f"{session_id}-{seq}-action",
        "session_id": session_id,
        "seq": seq,
        "decided_at": decided_at,
    }
    return ActionEvent(**blank | named | fields)


def opening(session_id):
    return action(session_id, reviews=(replace(REVIEW, id=f"r-{session_id}"),))


def announced(*actions, notices=None):
    notices, found = notices or Notices("turnwatch"), []
    for data in filter(may_give_notice, map(orjson.dumps, actions)):
        found += notices.of(orjson.loads(data))
        notices.delivered(orjson.loads(data))
    return found


def life(*changes):
    """The types that a review gives, when it is opened and then changed a second apart."""
    review, actions = REVIEW, []
    for second, change in enumerate(({}, *changes)):
        review = replace(review, **change)
        actions.append(action(after_s=second, reviews=(review,)))
    return [each.type.removeprefix("review.") for each in announced(*actions, *actions)]


def test_a_review_is_announced_when_it_opens_changes_and_closes_but_not_for_a_claim_or_a_repeat():
    changes = [{}, {"queue": "senior"}, {"priority": "urgent"}, {"approvals": 1}, {"modified": True}]
    assert life(*changes, {"status": "approved"}, {"status": "used"}) == [
        "opened",
        *["updated"] * 4,
        "closed",
    ]


def test_a_review_is_overdue_once():
    assert life({"overdue": True}, {}, {"priority": "urgent"}) == ["opened", "overdue", "updated"]


def test_an_approval_that_becomes_void_is_closed_again():
    assert life({"status": "approved"}, {"status": "void"}) == ["opened", "closed", "closed"]


def test_only_a_flagged_block_is_an_alert():
    (alert,) = announced(
        action(ruling=BLOCKED),
        action("t", ruling=replace(BLOCKED, flagged=False)),
        action("judge_unavailable"),
    )
    assert (alert.type, orjson.loads(alert.body)["data"]["ruling"]["tool_score"]) == (
        "alert.tool_blocked",
        8.2,
    )


def test_an_outage_gives_one_alert_however_long_it_lasts_and_however_partitions_interleave():
    first = [action(f"s{n}", n * 100, reasons=DOWN) for n in range(30)]
    second = [action(f"t{n}", 2901 + OUTAGE_GAP_S + n, reasons=DOWN) for n in range(30)]
    alerts = announced(*first[:25], *second[::2], *first[25:], *second[1::2])
    assert [alert.type for alert in alerts] == ["alert.judge_unavailable"] * 2
    assert alerts[0].id != alerts[1].id


def test_an_id_is_the_same_after_a_restart_and_differs_between_webhooks_and_deployments():
    both = action(ruling=BLOCKED, reviews=(REVIEW, replace(REVIEW, id="r2")))
    here, elsewhere = announced(both), announced(both, notices=Notices("staging"))
    assert here == announced(both)
    assert len({each.id for each in here + elsewhere}) == 6


class Receiver:
    """Checks every request with the specification's own library."""

    def __init__(self):
        self.attempts, self.received, self.statuses = [], [], []

    async def handle(self, request):
        body = await request.read()
        for secret in SECRETS:
            event = Verifier(secret).verify(body, dict(request.headers))
        self.attempts.append((request.path, request.headers["webhook-id"], body))
        if self.statuses:
            return web.Response(status=self.statuses.pop(0), headers={"location": "/elsewhere"})
        self.received.append(event["data"].get("session_id", event["type"]))
        return web.Response(status=204)

    async def has(self, *expected):
        await eventually(lambda: len(self.received) >= len(expected))
        assert sorted(self.received) == sorted(expected)


@pytest.fixture
async def receiver(monkeypatch):
    server = Receiver()
    async with serving(server.handle) as url:
        monkeypatch.setenv("TURNWATCH_WEBHOOK_URL", f"{url}/hunter2")
        monkeypatch.setenv("TURNWATCH_WEBHOOK_SECRET", ",".join(SECRETS))
        monkeypatch.setattr(webhooks, "FIRST_RETRY_S", 0.01)
        yield server


@pytest.fixture
def on_kafka(monkeypatch, kafka, prefix):
    for name, value in {"KAFKA": kafka, "PREFIX": prefix, "PARTITIONS": "3", "GROUP_TIMEOUT_S": "6"}.items():
        monkeypatch.setenv(f"TURNWATCH_{name}", value)


@pytest.fixture(params=["embedded", "kafka"])
def settings(request):
    if request.param == "kafka":
        request.getfixturevalue("on_kafka")
    return load_settings()


async def publish(settings, *actions):
    if not settings.kafka:
        with (settings.data_dir / "actions.jsonl").open("ab") as file:
            file.writelines(orjson.dumps(each) + b"\n" for each in actions)
        return
    await create_missing_topics(cluster := Cluster.of(settings))
    publisher = Publisher(cluster)
    for each in actions:
        place = Topic.ACTIONS, partition_of(each.session_id, 3)
        await publisher.publish({place: [Outgoing(None, orjson.dumps(each))]})
    await publisher.close()


async def test_history_is_not_replayed_and_a_restart_loses_and_repeats_nothing(receiver, settings):
    await publish(settings, opening("history"))
    async with sending_webhooks(settings):
        await publish(settings, action("quiet"), opening("a"), action("a", 1, reasons=DOWN))
        await receiver.has("a", "alert.judge_unavailable")
        receiver.statuses = [503] * 1000
        await publish(settings, action("a", 2, ruling=BLOCKED))
        await eventually(lambda: len(receiver.statuses) < 1000)
    await publish(settings, action("b", 3, reasons=DOWN), action("b", 4, ruling=BLOCKED))
    receiver.statuses = []
    async with sending_webhooks(settings):
        await receiver.has("a", "alert.judge_unavailable", "a", "b")
    assert len({attempt[1] for attempt in receiver.attempts}) == 4


async def test_replicas_send_each_webhook_once_and_take_over(receiver, on_kafka):
    settings, first, second = load_settings(), [f"a{n}" for n in range(9)], [f"b{n}" for n in range(9)]
    async with sending_webhooks(settings):
        async with sending_webhooks(settings), sending_webhooks(settings):
            await publish(settings, *(action(name, reasons=DOWN) for name in first), *map(opening, first))
            await receiver.has("alert.judge_unavailable", *first)
        await publish(settings, *(action(name, reasons=DOWN) for name in second), *map(opening, second))
        await receiver.has("alert.judge_unavailable", *first, *second)


async def test_a_refused_webhook_is_retried_with_backoff_and_never_redirected_or_logged_by_address(receiver):
    settings, receiver.statuses = load_settings(), [500, 307, 401, 429]
    with capture_logs() as logs:
        async with sending_webhooks(settings):
            await publish(settings, opening("a"))
            await receiver.has("a")
    assert receiver.attempts == [("/hunter2", *receiver.attempts[0][1:])] * 5
    assert [log["cause"] for log in logs] == ["status 500", "status 307", "status 401", "status 429"]
    assert logs[-1]["retry_in_s"] > logs[0]["retry_in_s"]
    assert "hunter2" not in str(logs)


async def test_a_receiver_that_hangs_up_is_not_logged_by_address(receiver, monkeypatch):
    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    with capture_logs() as logs:
        async with serving(hang_up) as url:
            monkeypatch.setenv("TURNWATCH_WEBHOOK_URL", f"{url}/hunter2")
            async with sending_webhooks(settings := load_settings()):
                await publish(settings, opening("a"))
                await eventually(lambda: len(logs) >= 2)
    assert {log["event"] for log in logs} == {"webhook_failed"}
    assert "hunter2" not in str(logs) and "127.0.0.1" not in str(logs)


async def test_a_torn_line_waits_and_a_stray_one_is_passed_over(receiver):
    settings, line = load_settings(), orjson.dumps(opening("a")) + b"\n"
    path = settings.data_dir / "actions.jsonl"
    path.write_bytes(line[:100])
    async with sending_webhooks(settings):
        await asyncio.sleep(0.01)
        path.write_bytes(line + b'{"flagged":true}\n')
        await publish(settings, opening("b"))
        await receiver.has("a", "b")


async def test_without_settings_nothing_is_started():
    settings, tasks = load_settings(), asyncio.all_tasks()
    async with sending_webhooks(settings):
        assert asyncio.all_tasks() == tasks
    assert list(settings.data_dir.iterdir()) == []


@pytest.mark.parametrize(
    ("url", "secret", "named"),
    [
        ("https://hooks.example/hunter2", "", "WEBHOOK_SECRET"),
        ("", SECRETS[0], "WEBHOOK_URL"),
        ("http://hooks.example/hunter2", SECRETS[0], "WEBHOOK_URL: expected an https"),
        ("https://hooks.example", "hunter2", "WEBHOOK_SECRET: expected whsec_"),
    ],
)
async def test_a_bad_setting_is_named_and_not_shown(monkeypatch, url, secret, named):
    monkeypatch.setenv("TURNWATCH_WEBHOOK_URL", url)
    monkeypatch.setenv("TURNWATCH_WEBHOOK_SECRET", secret)
    with pytest.raises(TurnwatchError, match=named) as refusal:
        async with sending_webhooks(load_settings()):
            pass
    assert "hunter2" not in str(refusal.value)
