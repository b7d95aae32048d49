"""One session's decisions, each with whatever is left of its evidence."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import orjson

from stream_app.analysis.verification import Verification
from stream_app.audit.codec import read_evidence
from stream_app.audit.findings import Finding
from stream_app.audit.keys import BadSealError, Keyring
from stream_app.audit.recorded import RecordedPartition, Removal, Valid, audit_records
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.records import DecisionRecord, Evidence


@dataclass
class Scene:
    record: DecisionRecord
    audit_data: bytes
    evidence: Evidence | None = None
    text: Literal["present", "erased", "gone"] = "gone"


@dataclass
class Story:
    key: SessionKey
    scenes: list[Scene] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # those that affect this session, or could
    other_tenants: set[str | None] = field(default_factory=set)  # that have a session with this id


async def read_story(partition: RecordedPartition, key: SessionKey, keyring: Keyring) -> Story:
    story, partition = Story(key), _narrowed(partition, key.session_id)
    by_mac: dict[str, Scene] = {}
    async for item in audit_records(partition, keyring):
        if isinstance(item, Valid) and isinstance(item.record, DecisionRecord):
            if item.record.key == key:
                by_mac.setdefault(item.record.evidence_mac, Scene(item.record, item.data))
            else:
                story.other_tenants.add(item.record.tenant)
    story.scenes = sorted(by_mac.values(), key=lambda scene: scene.record.seq)

    removed: set[int] = set()
    async for run in partition.evidence():
        for _, value in run:
            if isinstance(value, Removal):
                if value.key == key:
                    removed.add(value.seq)
            else:
                with suppress(BadSealError, ValueError):  # the check below reports it
                    evidence, mac = read_evidence(value, keyring)
                    if mac in by_mac:
                        by_mac[mac].evidence, by_mac[mac].text = evidence, "present"
    _withhold_erased_text(story.scenes, removed)

    verification = Verification(keyring)
    await verification.check(partition, key.session_id)
    story.findings = [each for each in verification.findings if each.any_session or key in each.sessions]
    return story


def _narrowed(partition: RecordedPartition, session_id: str) -> RecordedPartition:
    """Skips other sessions unparsed. The checkpoints stay: only they can show that the end is missing."""
    mention = b'"session_id":' + orjson.dumps(session_id)

    async def audit() -> AsyncIterator[list[tuple[int, bytes]]]:
        async for run in partition.audit():
            yield [(at, data) for at, data in run if mention in data or b'"type":"checkpoint"' in data]

    async def evidence() -> AsyncIterator[list[tuple[int, bytes | Removal]]]:
        async for run in partition.evidence():
            yield [(at, item) for at, item in run if isinstance(item, Removal) or mention in item]

    return replace(partition, audit=audit, evidence=evidence)


def _withhold_erased_text(scenes: list[Scene], removed: set[int]) -> None:
    """Kafka still serves it until the topic is compacted."""
    erasures = (scene.record.seq for scene in scenes if scene.record.decision.facts.kind is EventKind.ERASE)
    erased_before_seq = max(erasures, default=0)
    for scene in scenes:
        if scene.record.seq < erased_before_seq:
            scene.evidence, scene.text = None, "erased"
        elif scene.record.seq in removed:
            scene.evidence, scene.text = None, "gone"
