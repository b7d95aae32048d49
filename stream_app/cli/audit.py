"""`turnwatch audit verify` and `turnwatch audit show`."""

from dataclasses import asdict
from typing import Any

import orjson
from rich.text import Text

from stream_app.analysis.story import Story, read_story
from stream_app.analysis.verification import Totals, Verification
from stream_app.audit.findings import Damage, Finding, listed, session_name
from stream_app.cli.audit_source import open_source
from stream_app.cli.audit_story import print_story
from stream_app.cli.process import run
from stream_app.cli.terminal import complain, counted, out, print_json, printable
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.settings import load_settings

_FINDINGS_SHOWN = 50


def verify(source: str, as_json: bool) -> int:
    settings = load_settings()
    partitions, keyring = open_source(source, settings)
    verification = Verification(keyring)

    async def work() -> None:
        async for partition in partitions:
            await verification.check(partition)
        verification.expect_every_partition()

    run(work(), settings)
    findings, totals = verification.findings, verification.totals
    if as_json:
        described = {"findings": [_as_json(each) for each in findings], "notes": _notes(totals)}
        print_json({"ok": not findings, **asdict(totals), **described})
    else:
        _print_findings(findings)
        if totals.decisions or totals.checkpoints or not findings:
            out.print(_verdict(findings, totals), *_notes(totals), sep="\n", soft_wrap=True)
    return int(bool(findings))


def show(session: str, source: str | None, tenant: str | None, as_json: bool) -> int:
    try:
        orjson.dumps((session, tenant))
    except orjson.JSONEncodeError:
        raise TurnwatchError("The session id and the tenant must be UTF-8 text.") from None
    settings, key = load_settings(), SessionKey(tenant, session)
    partitions, keyring = open_source(source, settings, session)

    async def work() -> Story:
        stories = [await read_story(partition, key, keyring) async for partition in partitions]
        return stories[0] if stories else Story(key)

    story = run(work(), settings)
    if as_json:
        print_json(_story_as_json(story))
    else:
        if story.scenes:
            print_story(story)
        if story.findings:
            named = any(key in each.sessions for each in story.findings)
            warning = "This session's record is damaged." if named else "Damage may affect this session."
            out.print(warning, style="bold red")
            _print_findings(story.findings)
    if not story.scenes:
        complain(f"The audit has no valid record of session {session_name(key)}.{_tenant_hint(story)}")
    return int(bool(story.findings or not story.scenes))


def _verdict(findings: list[Finding], totals: Totals) -> Text:
    if not findings:
        heading = ("No damage found.", "bold green")
    elif all(each.kind is Damage.UNKNOWN_KEY for each in findings):
        heading = ("Not verified.", "bold red")
    else:
        heading = (f"Damaged: {counted(len(findings), 'finding')}.", "bold red")
    return Text.assemble(
        heading,
        f" Checked {counted(totals.decisions, 'decision')} in {counted(totals.sessions, 'session')}, "
        f"{counted(totals.checkpoints, 'checkpoint')} "
        f"and {counted(totals.evidence_present, 'evidence record')}.",
    )


def _notes(totals: Totals) -> list[str]:
    """What is not damage, and what this check could not see."""
    notes = []
    if totals.trimmed_partitions:
        notes.append(
            f"The oldest records of {_partitions(totals.trimmed_partitions)} have left Kafka. That is what "
            "retention does, so check that the topic is meant to have it."
        )
    if totals.evidence_erased:
        notes.append(f"The evidence of {counted(totals.evidence_erased, 'decision')} was erased.")
    if totals.evidence_expired:
        notes.append(f"The evidence of {counted(totals.evidence_expired, 'decision')} has expired.")
    if totals.repeats:
        notes.append(f"Skipped {counted(totals.repeats, 'identical repeat')}.")
    if totals.uncovered_decisions:
        notes.append(
            f"No checkpoint covers the newest {counted(totals.uncovered_decisions, 'decision')} yet. "
            "A record removed from among them might not show."
        )
    if totals.unanchored_partitions:
        notes.append(
            f"A cut at the end of {_partitions(totals.unanchored_partitions)} would not show, because no "
            "bookmark from the store (TURNWATCH_REDIS_URL) says where it should end."
        )
    return notes


def _partitions(numbers: list[int]) -> str:
    return f"partition{'s' if len(numbers) > 1 else ''} {listed([str(number) for number in numbers])}"


def _print_findings(findings: list[Finding]) -> None:
    for finding in findings[:_FINDINGS_SHOWN]:
        line = Text.assemble((finding.kind, "red"), f" at {finding.where}: ", printable(finding.message))
        out.print(line, soft_wrap=True)
    if len(findings) > _FINDINGS_SHOWN:
        out.print(f"--json lists the other {counted(len(findings) - _FINDINGS_SHOWN, 'finding')}.")


def _as_json(finding: Finding) -> dict[str, Any]:
    sessions = [key._asdict() for key in finding.sessions]
    return {"kind": finding.kind, "where": finding.where, "message": finding.message, "sessions": sessions}


def _story_as_json(story: Story) -> dict[str, Any]:
    return {
        **story.key._asdict(),
        "ok": bool(story.scenes) and not story.findings,
        "findings": [_as_json(each) for each in story.findings],
        "decisions": [
            {"audit": orjson.Fragment(scene.audit_data), "text": scene.text, "evidence": scene.evidence}
            for scene in story.scenes
        ],
    }


def _tenant_hint(story: Story) -> str:
    options = sorted(f"--tenant {tenant}" if tenant else "no --tenant" for tenant in story.other_tenants)
    return f" That id exists with {listed(options)}." if options else ""
