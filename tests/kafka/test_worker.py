"""The worker on real Kafka and Redis, when nothing fails."""

import asyncio
import json
import random
import socket
from pathlib import Path

import psutil
import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

import stream_app.cli
from tests.support.commands import by_session, read_jsonl, turn, turnwatch, write_jsonl
from tests.support.deployment import Deployment, wait_until
from tests.support.scripted_judge import score_by_marker, verdict

DEMO = Path(stream_app.cli.__file__).with_name("demo_sessions.jsonl")


def standings(sessions):
    fields = ("seq", "turn_index", "action", "routing", "reasons", "user_message", "policy_version")
    return {
        name: [[event[field] for field in fields] for event in events] for name, events in sessions.items()
    }


def test_send_through_a_worker_gives_the_same_actions_as_score(kafka, redis_url, prefix, tmp_path):
    extras = write_jsonl(
        tmp_path / "extras.jsonl", [turn("bad"), '{"session_id": "bad", "role": 7}', turn("bad")]
    )
    turnwatch("score", DEMO, extras, "--out", tmp_path / "out", expect=1)
    scored = by_session(read_jsonl(tmp_path / "out" / "actions.jsonl"))
    total = sum(map(len, scored.values()))

    with Deployment(kafka, redis_url, prefix, tmp_path) as deployment:
        deployment.start_worker()
        sent = deployment.run("send", DEMO, extras, "--json", expect=1)
        assert json.loads(sent.stdout)["sent"] == total
        assert standings(deployment.actions(total)) == standings(scored)
        assert len({event["action"] for events in scored.values() for event in events}) >= 3

        watched = deployment.run("tail", "--from-start", "--session", "bad", "--count", 3, "--json")
        actions = [json.loads(line)["action"] for line in watched.stdout.splitlines()]
        assert actions == ["continue", "restrict_tools", "restrict_tools"]


def test_no_turn_is_judged_on_stale_state(deployment, judge):
    sessions, turns, jitter, stale = 300, 8, random.Random(1), []

    async def check_then_score(request):
        texts = [each["text"] for each in request.turns]
        name, newest = texts[-1].split()
        count = int(newest) + 1
        previous = request.previous and request.previous["cumulative_risk_score"]
        if texts != [f"{name} {n}" for n in range(count)] or previous != ((count - 1) / 100 or None):
            stale.append((texts, previous))
        await asyncio.sleep(jitter.uniform(0, 0.2))
        return verdict(count / 100)

    judge.script = check_then_score
    # With no cache, every turn that finds its lane idle also goes through Redis.
    deployment.start_worker(TURNWATCH_CACHE_MIB="0").ready()
    for half in (range(turns // 2), range(turns // 2, turns)):
        deployment.produce(turn(f"s{s}", f"s{s} {n}") for s in range(sessions) for n in half)
        actions = deployment.actions(sessions * half.stop)

    assert stale == []
    assert len(judge.requests) == sessions * turns
    assert judge.most_in_flight > 20
    assert all([event["turn_index"] for event in events] == list(range(turns)) for events in actions.values())


def test_bad_records_become_dead_letters_and_stop_nothing(deployment):
    worker = deployment.start_worker(TURNWATCH_LOG_LEVEL="debug").ready()
    deployment.produce(
        [
            b"\xff\xfe private-words",
            b"",
            b'{"session_id": "cut-off", "role": "user", "content": "private-words',
            turn("oversized", "private-words " * 400_000),
            {"session_id": "forged", "type": "erase", "event_id": "e1"},
            turn("large", "private-words " * 100_000),
            turn("fine", "private-words \ud83d \0"),
        ]
    )

    actions = {name: events[-1] for name, events in deployment.actions(5).items()}
    assert {name: event["action"] for name, event in actions.items()} == {
        "cut-off": "restrict_tools",
        "oversized": "restrict_tools",
        "forged": "restrict_tools",
        "large": "continue",
        "fine": "continue",
    }
    wait_until(lambda: len(deployment.events("dead-letters")) == 5)
    assert sorted(
        (letter["session_id"] or "", letter["reason"]) for letter in deployment.events("dead-letters")
    ) == [
        ("", "malformed"),
        ("", "malformed"),
        ("cut-off", "malformed"),
        ("forged", "bad_signature"),
        ("oversized", "too_large"),
    ]
    wait_until(lambda: deployment.committed_offsets() == len(deployment.records("turns")))
    assert "private-words" not in worker.log
    assert not any(b"private-words" in r.value() for t in ("audit", "actions") for r in deployment.records(t))


def test_compressed_batches_repeats_and_resent_histories(deployment, judge):
    worker = deployment.start_worker().ready()
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        deployment.produce([turn(codec, "again " * 200)] * 2, **{"compression.type": codec})
    history = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "two risk=0.5"}]
    deployment.produce(
        [turn("repeat", event_id="a"), turn("repeat", event_id="a"), turn("repeat", event_id="b")]
    )
    deployment.produce([{"session_id": "resent", "messages": history}] * 2)

    actions = deployment.actions(12)
    assert all(len(actions[codec]) == 2 for codec in codecs)
    assert [event["input_id"] for event in actions["repeat"]] == ["a", "b"]
    assert [event["action"] for event in actions["resent"]] == ["warn", "warn"]
    assert len(judge.requests) == 11
    listening = [
        each for each in psutil.Process(worker.process.pid).net_connections() if each.status == "LISTEN"
    ]
    assert listening == []


def test_sigterm_finishes_the_work_in_flight_and_commits_it(deployment, judge):
    worker = deployment.start_worker().ready()

    async def slow_once_stopping(request):
        while "worker_draining" not in worker.log:
            await asyncio.sleep(0.05)
        return score_by_marker(request)

    judge.script = slow_once_stopping
    deployment.produce([turn("s", f"turn {n}") for n in range(5)], **{"linger.ms": 200})
    wait_until(lambda: judge.in_flight)

    assert worker.stop() == 0
    assert len(deployment.actions()["s"]) == 5
    assert deployment.committed_offsets() == 5
    last = {record.partition(): json.loads(record.value()) for record in deployment.records("audit")}
    assert [record["occasion"] for record in last.values()] == ["closing"] * 3


def topic_settings(deployment, topic):
    resource = ConfigResource("topic", f"{deployment.prefix}.{topic}")
    entries = deployment.admin.describe_configs([resource])[resource].result(30)
    return {name: entry.value for name, entry in entries.items()}


def create_topics(deployment, *topics):
    for created in deployment.admin.create_topics(list(topics)).values():
        created.result(30)


def test_topics_made_with_a_brokers_defaults_are_mended(deployment):
    name = deployment.prefix
    create_topics(
        deployment,
        NewTopic(f"{name}.turns", 4),
        NewTopic(f"{name}.actions", 1),
        NewTopic(f"{name}.audit", 1),
        NewTopic(f"{name}.evidence", 1, config={"retention.ms": "123456789"}),
    )
    deployment.start_worker()
    deployment.produce(turn(f"s{n}") for n in range(20))

    assert len(deployment.actions(20)) == 20
    assert len(deployment.partitions("audit")) == len(deployment.partitions("evidence")) == 4
    assert topic_settings(deployment, "audit")["retention.ms"] == "-1"
    evidence = topic_settings(deployment, "evidence")
    assert (evidence["cleanup.policy"], evidence["retention.ms"]) == ("compact,delete", "123456789")
    assert topic_settings(deployment, "dead-letters")["retention.ms"] == str(3 * 86_400_000)


@pytest.mark.parametrize(
    ("topic", "setting", "value"),
    [
        ("actions", "cleanup.policy", "compact"),
        ("audit", "retention.ms", "3600000"),
        ("evidence", "retention.ms", "-1"),
    ],
)
def test_a_topic_that_would_lose_decisions_or_keep_text_is_refused(deployment, topic, setting, value):
    create_topics(deployment, NewTopic(f"{deployment.prefix}.{topic}", 1, config={setting: value}))
    assert f"{topic} needs {setting}=" in deployment.run("worker", expect=2).stderr


@pytest.mark.parametrize(
    ("command", "setting", "value"),
    [
        ("worker", "TURNWATCH_KAFKA", "127.0.0.1:{port}"),
        ("tail", "TURNWATCH_KAFKA", "127.0.0.1:{port}"),
        ("worker", "TURNWATCH_REDIS_URL", "redis://:hunter2@127.0.0.1:{port}"),
        ("worker", "TURNWATCH_REDIS_URL", "redis://127.0.0.1:{port}?ssl=true"),
        ("worker", "TURNWATCH_SECRET", ""),
    ],
)
def test_a_missing_service_or_secret_gives_a_plain_message(deployment, command, setting, value):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = deployment.run(command, env={setting: value.format(port=closed.getsockname()[1])}, expect=2)
    assert setting in done.stderr.splitlines()[-1]
    assert "hunter2" not in done.stderr
