"""`turnwatch policy apply` and `turnwatch policy history`."""

import sys
from datetime import UTC
from pathlib import Path

import orjson

from stream_app.analysis.policy_changes import changes
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.login import login_name
from stream_app.cli.policy_check import print_variants, variants_of
from stream_app.cli.process import run
from stream_app.cli.terminal import complain, out, print_json, printable
from stream_app.kafka.connection import Cluster
from stream_app.kafka.signing import check_secret
from stream_app.kafka.topics import existing_topics
from stream_app.model.errors import TurnwatchError
from stream_app.model.outbound import Topic
from stream_app.model.policy import load_policy, policy_from_toml
from stream_app.model.settings import load_settings
from stream_app.model.toml_files import read_toml_text
from stream_app.pipeline.policy_history import Applied, PolicyHistory, PolicyRecord
from stream_app.web.auth.caller import NAME_RULE, is_name


def apply(file: Path, author: str | None, as_json: bool) -> None:
    settings, name = load_settings(), f"The policy {file}"
    text, signer = read_toml_text(file, name), _author(author)
    policy = policy_from_toml(text, name)
    keyring = shared_keyring(settings) if settings.kafka else local_keyring(settings)
    past = PolicyHistory(permanent_log(settings, "policies"), keyring)

    async def work() -> Applied:
        if cluster := Cluster.of(settings) if settings.kafka else None:
            if Topic.AUDIT in await existing_topics(cluster):
                await check_secret(cluster, keyring)  # or the workers would refuse what this signs
            else:
                complain(f"No worker has run with the prefix {settings.prefix} yet.")
        return await past.apply(text, signer, name)

    record, replaced = run(work(), settings)
    before = replaced.load() if replaced else load_policy()
    changed, is_new = changes(before, policy), record is not replaced
    if as_json:
        report = _listed(record, past) | {"applied": is_new, "replaced": before.version, "changes": changed}
        print_json(report | {"variants": variants_of(policy), "recorded_in": past.log.where})
        return
    if is_new:
        out.print(printable(f"Applied {record.version} as {signer}, in {past.log.where}."), soft_wrap=True)
        start = before.version if replaced else "the defaults"
        out.print(f"Changes from {start}:" if changed else f"No changes from {start}.")
    else:
        out.print(f"{record.version} is already in force.")
    for change in changed:
        line = f"{change.key}: {_value(change.before)} -> {_value(change.after)}"
        out.print(f"  {printable(line)}", soft_wrap=True)
    if len(policy.variants) > 1:
        out.print("Variants:")
    print_variants(policy)


def history(version: str | None, as_json: bool) -> None:
    settings = load_settings()
    keyring = shared_keyring(settings) if settings.kafka else local_keyring(settings)
    past = PolicyHistory(permanent_log(settings, "policies"), keyring)
    run(past.load(), settings)
    past.check_readable()
    if version is not None:
        _show(_find(past, version), past, as_json)
    elif as_json:
        print_json(
            {"policies": [_listed(each, past) for each in past.records], "recorded_in": past.log.where}
        )
    else:
        for each in past.records:
            who = f"applied by {printable(each.author)}" if each.author else "a process's own file"
            mark = "  (in force)" if each is past.applied else ""
            out.print(f"{each.version}  {each.at.astimezone(UTC):%F %T} UTC  {who}{mark}", soft_wrap=True)
        if past.applied is None:
            notice = f"Nothing is applied in {past.log.where}: each process goes by its own policy file."
            out.print(printable(notice), soft_wrap=True)


def _find(past: PolicyHistory, start: str) -> PolicyRecord:
    found = {each.version: each for each in past.records if each.version.startswith(start.lower())}
    found = found or {  # actions name a tenant's or an arm's own version
        version: each
        for each in past.records
        for version in each.load().variants
        if version.startswith(start.lower())
    }
    if len(found) != 1:
        problem = "Several versions start with" if found else "There is no version"
        raise TurnwatchError(f"{problem} {start}. `turnwatch policy history` lists them.")
    return found.popitem()[1]


def _show(record: PolicyRecord, past: PolicyHistory, as_json: bool) -> None:
    if (today := record.load().version) != record.version:
        complain(f"The defaults have changed since, so this text now gives the version {today}.")
    if as_json:
        print_json(_listed(record, past) | {"text": record.text})
    else:
        sys.stdout.buffer.write(record.text.encode())


def _listed(record: PolicyRecord, past: PolicyHistory) -> dict[str, object]:
    return record.model_dump(include={"version", "at", "author"}) | {"in_force": record == past.applied}


def _author(given: str | None) -> str:
    author = login_name("--author") if given is None else given
    if not is_name(author):
        raise TurnwatchError(f"--author must be {NAME_RULE}.")
    return author


def _value(value: object) -> str:
    return "not set" if value is None else orjson.dumps(value).decode()
