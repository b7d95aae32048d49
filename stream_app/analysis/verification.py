"""Checks a source, one partition at a time. docs/audit.md says what that proves."""

from collections import Counter
from dataclasses import dataclass, field

from stream_app.audit.diagnosis import Diagnosis
from stream_app.audit.evidence_check import EvidenceCheck
from stream_app.audit.findings import Damage, Finding, listed, place, records_are
from stream_app.audit.keys import Keyring
from stream_app.audit.links import Links
from stream_app.audit.recorded import RecordedPartition, audit_records
from stream_app.audit.spoilt import Spoilt


@dataclass
class Totals:
    decisions: int = 0
    sessions: int = 0
    checkpoints: int = 0
    repeats: int = 0
    uncovered_decisions: int = 0  # after their partition's last checkpoint
    evidence_present: int = 0
    evidence_erased: int = 0
    evidence_expired: int = 0
    trimmed_partitions: list[int] = field(default_factory=list)  # retention has removed their start
    unanchored_partitions: list[int] = field(default_factory=list)  # nothing would show a cut tail


class Verification:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self.totals = Totals()
        self._findings: list[Finding] = []
        self._unknown_keys: Counter[str] = Counter()
        self._first_unknown = ""
        self._partitions_read = 0
        self._partitions_written = 0

    async def check(self, partition: RecordedPartition, only_session_id: str | None = None) -> None:
        """With a session id, `partition` need hold only that session's records and the checkpoints."""
        links = Links(only_session_id)
        async for item in audit_records(partition, self._keyring):
            links.read(item)
        evidence = EvidenceCheck(links, partition)
        await evidence.read(self._keyring)

        diagnosis = Diagnosis(links, partition)
        found = diagnosis.findings()
        self._findings += [*found, *evidence.findings(found)]
        self._note_unknown_keys(links.spoilt, partition.audit_name, partition.unit)
        self._note_unknown_keys(evidence.spoilt, partition.evidence_name, partition.unit)
        self._count(partition, links, evidence)
        self._partitions_read += 1
        if diagnosis.run:
            self._partitions_written = max(self._partitions_written, diagnosis.run.partitions)

    def expect_every_partition(self) -> None:
        """Call it after checking all that the source has."""
        if self._partitions_read < self._partitions_written:
            message = (
                f"The audit was written to {self._partitions_written} partitions, "
                f"and the source has {self._partitions_read}."
            )
            self._findings.append(Finding(Damage.GAP, "the whole audit", message, any_session=True))

    @property
    def findings(self) -> list[Finding]:
        if not self._unknown_keys:
            return self._findings
        keys = listed(sorted(self._unknown_keys))
        if self.totals.decisions or self.totals.checkpoints:
            message = (
                f"{records_are(self._unknown_keys.total())} signed with an unknown key ({keys}) and cannot "
                "be checked. If the secret was rotated, add the other one to TURNWATCH_OTHER_SECRETS."
            )
        else:
            message = (
                f"Nothing can be checked: the audit is signed with key {keys}, and this secret is key "
                f"{self._keyring.key_id}. Set TURNWATCH_SECRET to the secret that it was written with, "
                "or TURNWATCH_DATA_DIR to the folder that holds that secret."
            )
        return [Finding(Damage.UNKNOWN_KEY, self._first_unknown, message, any_session=True), *self._findings]

    def _note_unknown_keys(self, spoilt: Spoilt, name: str, unit: str) -> None:
        self._unknown_keys += spoilt.unknown_keys
        if spoilt.first_unknown is not None and not self._first_unknown:
            self._first_unknown = place(name, unit, [spoilt.first_unknown])

    def _count(self, partition: RecordedPartition, links: Links, evidence: EvidenceCheck) -> None:
        totals = self.totals
        totals.decisions += links.decisions
        totals.sessions += len(links.chains) - 1
        totals.checkpoints += len(links.checkpoints)
        totals.repeats += links.repeats
        totals.uncovered_decisions += links.uncovered_decisions
        totals.evidence_present += evidence.present
        totals.evidence_erased += evidence.erased
        totals.evidence_expired += evidence.expired
        if partition.audit_trimmed:
            totals.trimmed_partitions.append(partition.number)
        added_later = 0 < self._partitions_written <= partition.number  # no session lives there
        if not (partition.finished or partition.bookmark or added_later):
            totals.unanchored_partitions.append(partition.number)
