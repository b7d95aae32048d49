"""Follows the links of one partition's audit, and notes each that does not hold.

A decision names the one before it. A checkpoint names the one before it, and the newest decision of each
session since. So every record up to the last checkpoint is named by a later one, and:

    a record that is named, and never comes         is missing
    a record that comes after it was named          is out of order
    a record that its checkpoint passed over        is out of order if a later one names it, else a stranger
    two records with one seq                        are a fork

The checkpoints are the chain whose key is None. `diagnosis` turns these notes into findings.
"""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field

from stream_app.audit.chain import Chain, Row, short
from stream_app.audit.recorded import Invalid, Valid
from stream_app.audit.spoilt import Spoilt, is_cut_short
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.records import Checkpoint, DecisionRecord, Link, Occasion

ChainKey = SessionKey | None


@dataclass(slots=True)
class Wanted:
    link: Link
    named_at: int
    by_successor: bool = False
    by_checkpoint_at: int | None = None


@dataclass
class Run:
    """The checkpoints that agree on which partition they belong to, and on when it was created."""

    partition: int
    partitions: int
    first_at_ms: int
    positions: "array[int]" = field(default_factory=lambda: array("q"))
    last_seq: int = 0
    closed: bool = False


class Links:
    def __init__(self, only_session_id: str | None = None) -> None:
        self._only_session_id = only_session_id
        self.checkpoints = Chain()
        self.chains: defaultdict[ChainKey, Chain] = defaultdict(Chain, {None: self.checkpoints})
        self.runs: dict[tuple[int, int], Run] = {}
        self.spoilt = Spoilt()
        self.wanted: dict[tuple[ChainKey, int], Wanted] = {}
        self.passed_over: dict[tuple[ChainKey, int], int] = {}
        self.misplaced: list[tuple[ChainKey, int]] = []
        self.rivals: list[tuple[ChainKey, int]] = []
        self.uncovered: dict[SessionKey, Row] = {}  # each session's newest since the last checkpoint
        self.uncovered_decisions = 0
        self.decisions = 0
        self.repeats = 0
        self.last_position = -1
        self._last_checkpoint_mac: str | None = None
        self._cut_short: Invalid | None = None

    def read(self, item: Valid | Invalid) -> None:
        self.last_position = item.position
        self.count_cut_line_as_spoilt()
        if isinstance(item, Invalid):
            if is_cut_short(item.data):
                self._cut_short = item  # as the last line, it shows a cut and not an edit
            else:
                self.spoilt.add(item)
        elif isinstance(item.record, Checkpoint):
            self._checkpoint(item.record, item.mac, item.position)
        else:
            self._decision(item.record, item.mac, item.position)

    def count_cut_line_as_spoilt(self) -> None:
        if self._cut_short:
            self.spoilt.add(self._cut_short)
            self._cut_short = None

    def has(self, key: ChainKey, link: Link) -> bool:
        chain, mac = self.chains.get(key), short(link.mac)
        return chain is not None and any(row.mac == mac for row in chain.at(link.seq))

    def _decision(self, record: DecisionRecord, mac: str, position: int) -> None:
        key, state = record.key, record.decision.state
        row = Row(record.seq, short(mac), position, short(record.evidence_mac))
        is_late = (key, row.mac) in self.wanted
        if not self._add(key, row, record.previous):
            return
        self.decisions += 1
        self.uncovered_decisions += 1
        if record.decision.facts.kind is EventKind.ERASE:
            chain = self.chains[key]
            chain.erased_before_seq = max(chain.erased_before_seq, state.text_from_seq)
        if is_late:
            self.uncovered.pop(key, None)
        else:
            self.uncovered[key] = max(row, self.uncovered.get(key, row))

    def _checkpoint(self, record: Checkpoint, mac: str, position: int) -> None:
        if not self._add(None, Row(record.seq, short(mac), position), record.previous):
            return
        run = self.runs.setdefault(
            (record.partition, record.partition_created_at_ms),
            Run(record.partition, record.partitions, record.at_ms),
        )
        run.positions.append(position)
        if record.seq > run.last_seq:
            run.last_seq, run.closed = record.seq, record.occasion is Occasion.CLOSING

        for head in record.heads:
            if self._only_session_id not in (None, head.session_id):
                continue
            key = SessionKey(head.tenant, head.session_id)
            if (wanted := self._name(key, head.link, position)) and wanted.by_checkpoint_at is None:
                wanted.by_checkpoint_at = position
            if key in self.uncovered and self.uncovered[key].seq <= head.link.seq:
                del self.uncovered[key]
        # Otherwise the checkpoint that covered them may be the one that is missing.
        if (record.previous and record.previous.mac) == self._last_checkpoint_mac:
            self.passed_over.update(((key, row.mac), row.position) for key, row in self.uncovered.items())
        self.uncovered, self.uncovered_decisions, self._last_checkpoint_mac = {}, 0, mac

    def _add(self, key: ChainKey, row: Row, previous: Link | None) -> bool:
        """Returns False for an identical repeat."""
        chain = self.chains[key]
        if row.seq <= chain.last_seq and (same_seq := chain.at(row.seq)):
            if any(each.mac == row.mac for each in same_seq):
                self.repeats += 1
                return False
            self.rivals += [(key, same_seq[0].position), (key, row.position)]
        if wanted := self.wanted.pop((key, row.mac), None):
            self.misplaced += [(key, wanted.named_at), (key, row.position)]
        if previous and (wanted := self._name(key, previous, row.position)):
            wanted.by_successor = True
        chain.add(row)
        return True

    def _name(self, key: ChainKey, link: Link, position: int) -> Wanted | None:
        name = key, short(link.mac)
        if not self.has(key, link):
            return self.wanted.setdefault(name, Wanted(link, position))
        if name in self.passed_over:
            self.misplaced.append((key, self.passed_over.pop(name)))
        return None
