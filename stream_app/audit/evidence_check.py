"""Checks one partition's evidence against its seals, and against the MACs that the audit holds for it."""

import math
from collections.abc import Iterator

from pydantic import ValidationError

from stream_app.audit.chain import Chain, Row, Text, short
from stream_app.audit.codec import read_evidence
from stream_app.audit.findings import Damage, Finding, named, place, records_are, sessions_among
from stream_app.audit.keys import BadSealError, Keyring
from stream_app.audit.links import Links
from stream_app.audit.recorded import Invalid, RecordedPartition, Removal, unreadable
from stream_app.audit.spoilt import Spoilt
from stream_app.model.events import SessionKey
from stream_app.model.records import Evidence

_NO_RECORDS = Chain()


class EvidenceCheck:
    def __init__(self, links: Links, partition: RecordedPartition) -> None:
        self._links, self._partition = links, partition
        self.spoilt = Spoilt()
        self.present = self.erased = self.expired = 0
        self._oldest_kept: float = math.inf  # the audit's position of the first decision with evidence
        self._newest_seen = -1
        self._misplaced: list[tuple[SessionKey, int]] = []
        self._strangers: list[tuple[SessionKey, int]] = []
        self._erasing: set[SessionKey] = set()

    async def read(self, keyring: Keyring) -> None:
        partition = self._partition
        async for run in partition.evidence():
            for position, item in run:
                if isinstance(item, Removal):
                    self._removal(item)
                    continue
                try:
                    self._evidence(*read_evidence(item, keyring), position)
                except BadSealError as error:
                    self.spoilt.add(Invalid(position, error, item))
                except ValidationError as error:
                    where = place(partition.evidence_name, partition.unit, [position])
                    raise unreadable(where, error) from None

    def _evidence(self, evidence: Evidence, mac: str, position: int) -> None:
        key, short_mac = evidence.key, short(mac)
        chain = self._links.chains.get(key, _NO_RECORDS)
        if row := next((row for row in chain.at(evidence.seq) if row.evidence_mac == short_mac), None):
            if self._oldest_kept == math.inf:
                self._oldest_kept = row.position
            self._follow_order(key, row)
            chain.set_text(row.seq, Text.PRESENT)
        elif evidence.turns or evidence.exchanges:
            # In a live log, its decision is still to come, was lost in a crash, or has left by retention.
            if self._partition.finished:
                self._strangers.append((key, position))
        elif evidence.seq > chain.last_seq:
            # An erasure writes its own empty evidence and removes the text before it reaches the audit.
            self._erasing.add(key)

    def _removal(self, removal: Removal) -> None:
        chain = self._links.chains.get(removal.key, _NO_RECORDS)
        for row in chain.at(removal.seq):
            if self._partition.finished:
                self._follow_order(removal.key, row)
            chain.set_text(row.seq, Text.REMOVED)

    def _follow_order(self, key: SessionKey, row: Row) -> None:
        """No link orders two sessions' records between two checkpoints, but a folder's two files agree."""
        if self._partition.evidence_in_order and row.text == Text.UNSEEN:
            if row.position < self._newest_seen:
                self._misplaced += [(key, row.position), (key, self._newest_seen)]
            self._newest_seen = row.position

    def findings(self, audit_findings: list[Finding]) -> list[Finding]:
        """Leaves out what damage to the audit already explains."""
        partition = self._partition
        forked = {key for each in audit_findings if each.kind is Damage.FORK for key in each.sessions}
        audit_is_whole = not (audit_findings or self._links.spoilt.unknown_keys)
        missing = [each for each in self._missing(audit_is_whole) if each[0] not in forked]
        found = self.spoilt.findings(partition.evidence_name, partition.unit)
        if audit_is_whole and self._strangers:
            found.append(self._stranger_finding())
            replaced = {key for key, _ in self._strangers}
            missing = [each for each in missing if each[0] not in replaced]
        if missing:
            sessions = sessions_among(key for key, _ in missing)
            message = (
                f"{records_are(len(missing))} missing from {partition.evidence_name}, for {named(sessions)}. "
                "Neither an erasure in the audit nor retention explains that."
            )
            found.append(Finding(Damage.MISSING_EVIDENCE, self._in_audit(missing), message, sessions))
        if audit_is_whole and self._misplaced:
            message = (
                f"These records are in another order in {partition.evidence_name}. One file was changed."
            )
            sessions = sessions_among(key for key, _ in self._misplaced)
            found.append(Finding(Damage.REORDERED, self._in_audit(self._misplaced), message, sessions))
        return found

    def _missing(self, audit_is_whole: bool) -> Iterator[tuple[SessionKey, int]]:
        partition, spoilt = self._partition, self.spoilt
        erasing = set() if partition.finished and audit_is_whole else self._erasing
        for key, chain in self._links.chains.items():
            if key is None:
                continue
            for row in chain:
                if row.seq < chain.erased_before_seq:
                    self.erased += 1
                elif row.text == Text.PRESENT:
                    self.present += 1
                elif row.text == Text.REMOVED and key in erasing:
                    self.erased += 1
                elif row.text == Text.REMOVED:
                    yield key, row.position
                elif spoilt.holds(key, row.seq, row.evidence_mac):
                    continue
                elif partition.evidence_trimmed and row.position < self._oldest_kept:
                    self.expired += 1
                elif not spoilt.could_hold(key, -1, math.inf):
                    yield key, row.position

    def _stranger_finding(self) -> Finding:
        sessions = sessions_among(key for key, _ in self._strangers)
        where = place(self._partition.evidence_name, self._partition.unit, (at for _, at in self._strangers))
        message = f"This evidence of {named(sessions)} is signed, but belongs to no decision in the audit."
        return Finding(Damage.FORK, where, message, sessions)

    def _in_audit(self, records: list[tuple[SessionKey, int]]) -> str:
        return place(self._partition.audit_name, self._partition.unit, (at for _, at in records))
