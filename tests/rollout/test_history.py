"""The policy log in a data folder, and how a process follows it."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from stream_app.audit.keys import Keyring, Purpose
from stream_app.cli.background import permanent_log
from stream_app.cli.process import open_context
from stream_app.model.errors import TurnwatchError
from stream_app.model.policy import Policy, policy_from_toml
from stream_app.model.settings import load_settings
from stream_app.pipeline import checkpoints, ledger
from stream_app.pipeline.embedded.engine import Mode, open_engine
from stream_app.pipeline.policy_history import PolicyHistory, PolicyRecord
from tests.cli.in_process import run_turnwatch
from tests.embedded.live import actions, send
from tests.support.commands import SECRET, read_jsonl, turn
from tests.support.loopback import eventually

KEYRING = Keyring(SECRET)
LOW, LOWER = "# Tighter.\nthresholds.warn = 0.3\n", "thresholds.warn = 0.2\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "policy.toml").write_text(text)
        return path

    return saved


def history(keyring=KEYRING):
    return PolicyHistory(permanent_log(load_settings(), "policies"), keyring)


def started(file=None, keyring=KEYRING, judges=False):
    return open_context(load_settings(), file, keyring, judges=judges, policies=history().log)


async def warn_at_start(file=None, keyring=KEYRING):
    async with started(file, keyring) as context:
        return context.live.current.policy.thresholds.warn


def test_apply_says_what_changed_and_history_gives_back_the_file(saved):
    first = json.loads(run_turnwatch("policy", "apply", saved(LOW), "--author", "ana", "--json").stdout)
    assert first["changes"] == [{"key": "thresholds.warn", "before": 0.4, "after": 0.3}]
    assert "thresholds.warn: 0.3 -> 0.2" in run_turnwatch("policy", "apply", saved(LOWER)).stdout
    assert "already in force" in run_turnwatch("policy", "apply", saved(LOWER)).stdout
    assert "wran: unknown" in run_turnwatch("policy", "apply", saved("thresholds.wran = 0"), expect=2).stderr
    assert "is empty" in run_turnwatch("policy", "apply", saved("\n"), expect=2).stderr

    listed = json.loads(run_turnwatch("policy", "history", "--json").stdout)["policies"]
    assert ([each["in_force"] for each in listed], listed[0]["author"]) == ([False, True], "ana")
    assert run_turnwatch("policy", "history", first["version"][:6]).stdout == LOW
    assert "no version" in run_turnwatch("policy", "history", "xyz", expect=2).stderr


def test_history_finds_a_file_by_the_version_that_one_tenants_actions_name(saved):
    text = "[tenants.bank.thresholds]\nwarn = 0.3\n"
    applied = json.loads(run_turnwatch("policy", "apply", saved(text), "--json").stdout)
    assert run_turnwatch("policy", "history", applied["variants"][1]["version"]).stdout == text


async def test_a_file_counts_until_a_policy_is_applied_and_an_edit_is_never_ignored(saved):
    assert [await warn_at_start(saved(text)) for text in (LOWER, LOW)] == [0.2, 0.3]
    assert await warn_at_start() == 0.4
    applied = await history().apply("thresholds.warn = 0.1", "ana")
    assert applied.replaced.text == LOW
    assert (await warn_at_start(saved(LOW)), await warn_at_start()) == (0.1, 0.1)
    with pytest.raises(TurnwatchError, match=r"policy\.toml is new.*ana applied.*policy apply"):
        await warn_at_start(saved("thresholds.warn = 0.35"))


async def test_neither_a_copied_nor_an_edited_record_changes_the_policy():
    for text in (LOW, LOWER):
        await history().apply(text, "ana")
    old, new = (load_settings().data_dir / "policies.jsonl").read_bytes().splitlines()
    await history().log.append(old)
    assert await warn_at_start() == 0.2
    await history().log.append(new.replace(b"0.2", b"0.6"))
    with pytest.raises(TurnwatchError, match=r"Line 4 .* signature"):
        await warn_at_start()


async def test_a_new_secret_does_not_roll_the_policy_back():
    await history().apply(LOW, "ana")
    assert await warn_at_start(keyring=Keyring("new", [SECRET])) == 0.3
    with pytest.raises(TurnwatchError, match="TURNWATCH_OTHER_SECRETS"):
        await warn_at_start(keyring=Keyring("new"))
    await history(Keyring("new")).apply(LOW, "ana")
    assert await warn_at_start(keyring=Keyring("new")) == 0.3


async def test_an_author_whose_clock_was_ahead_does_not_block_the_next():
    ahead = PolicyRecord(at=datetime(2200, 1, 1, tzinfo=UTC), author="ana", version="0", text=LOW)
    await history().log.append(KEYRING.seal(ahead.model_dump(), Purpose.POLICY).data)
    await history().apply(LOWER, "ben")
    assert await warn_at_start() == 0.2


@asynccontextmanager
async def engine_and_switch(folder):
    async with started(judges=True) as context:

        async def switch(text):
            record, _ = await history().apply(text, "ana")
            await eventually(lambda: context.live.current.applied == record)

        async with open_engine(folder, Mode.LIVE, context.settings, context) as engine:
            yield engine, switch


def versions_held(records):
    return {Policy.model_validate(each["policy"]).version for each in records if each.get("policy")}


async def test_a_decision_in_flight_keeps_its_policy_and_its_judge(tmp_path, judge):
    medical = 'thresholds.warn = 0.2\ncategories.medical = { severity = "low", description = "Doses." }'
    async with engine_and_switch(tmp_path) as (engine, switch):
        await switch(LOW)
        slow = asyncio.create_task(send(engine, turn("slow", "risk=0.25 delay=1.5")))
        await eventually(lambda: judge.requests)
        await switch(medical)
        assert not slow.done()
        await send(engine, turn("next", "risk=0.25"))
        await slow

    decided = {
        name: (each[0]["action"], each[0]["policy_version"]) for name, each in actions(tmp_path).items()
    }
    low, new = (policy_from_toml(text).version for text in (LOW, medical))
    assert decided == {"slow": ("continue", low), "next": ("warn", new)}
    assert ["Doses." in json.dumps(request.body) for request in judge.requests] == [False, True]
    audit = read_jsonl(tmp_path / "audit.jsonl")
    for place, record in enumerate(audit):
        if record["type"] == "decision":
            version = record["decision"]["policy_version"]
            assert version in versions_held(audit[:place]) & versions_held(audit[place:])
    assert [each["policy_author"] for each in audit if each.get("policy")] == [None, *["ana"] * 4]


async def test_a_running_engine_repeats_a_policy_after_its_decisions_and_not_while_idle(
    tmp_path, judge, monkeypatch
):
    def occasions():
        return [each.get("occasion") for each in read_jsonl(tmp_path / "audit.jsonl") if each.get("policy")]

    monkeypatch.setattr(ledger, "_CHECKPOINT_EVERY_S", 0.02)
    monkeypatch.setattr(checkpoints, "_REPEAT_POLICY_AFTER_S", 0)
    async with engine_and_switch(tmp_path) as (engine, _):
        await send(engine, turn("s"))
        await eventually(lambda: "policy" in occasions())
        await asyncio.sleep(0.1)
    assert occasions() == ["opening", "policy"]
