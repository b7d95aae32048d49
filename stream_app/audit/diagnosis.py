"""Finds the fewest causes that explain the links that did not hold in one partition."""

import math
from collections.abc import Iterator

from stream_app.audit.chain import Chain, short
from stream_app.audit.findings import Damage, Finding, named, place, sessions_among
from stream_app.audit.links import ChainKey, Links, Wanted
from stream_app.audit.losses import Loss, loss_findings
from stream_app.audit.recorded import RecordedPartition

# A decision and the checkpoint after it can come from two workers' clocks.
_CLOCK_SKEW_MS = 60_000
_NO_RECORDS = Chain()


class Diagnosis:
    def __init__(self, links: Links, partition: RecordedPartition) -> None:
        self._links, self._partition = links, partition
        own = [run for run in links.runs.values() if run.partition == partition.number]
        self.run = max(own, key=lambda run: (len(run.positions), run.closed), default=None)
        self._foreign_checkpoints = {
            position for run in links.runs.values() if run is not self.run for position in run.positions
        }
        self._forks = [*links.rivals, *((None, position) for position in self._foreign_checkpoints)]
        self._forks += [(key, position) for (key, _), position in links.passed_over.items()]
        if partition.finished and self.run and self.run.closed and links.spoilt.last_position < self._end:
            self._forks += [(key, row.position) for key, row in links.uncovered.items()]

    @property
    def _end(self) -> int:
        return self.run.positions[-1] if self.run else -1

    def findings(self) -> list[Finding]:
        links, partition = self._links, self._partition
        missing_end = list(self._missing_end())
        if not missing_end:
            links.count_cut_line_as_spoilt()
        losses = self._losses()
        return [
            *links.spoilt.findings(partition.audit_name, partition.unit),
            *self._fork(),
            *self._reordered(),
            *loss_findings(losses, partition),
            *missing_end,
        ]

    def _losses(self) -> list[Loss]:
        links = self._links
        missing = []
        for (key, mac), wanted in links.wanted.items():
            chain = links.chains.get(key, _NO_RECORDS)
            if (
                wanted.named_at in self._foreign_checkpoints
                or self._is_retention(chain, wanted)
                or links.spoilt.holds(key, wanted.link.seq, mac)
            ):
                continue
            self._forks += [(key, usurper.position) for usurper in chain.at(wanted.link.seq)]
            missing.append((key, chain, wanted))

        forked = {key for key, _ in self._forks}
        holes: dict[tuple[ChainKey, int | None], list[Wanted]] = {}
        for key, chain, wanted in missing:
            if key not in forked:
                earlier = chain.before(wanted.link.seq)
                holes.setdefault((key, earlier.seq if earlier else None), []).append(wanted)
        losses = [self._loss(key, hole) for (key, _), hole in holes.items()]
        return [loss for loss in losses if not links.spoilt.could_hold(loss.key, loss.after, loss.before)]

    def _loss(self, key: ChainKey, hole: list[Wanted]) -> Loss:
        chain = self._links.chains.get(key, _NO_RECORDS)
        last_seq = max(wanted.link.seq for wanted in hole)
        if any(wanted.by_successor for wanted in hole):
            kind = Damage.GAP
        else:
            kind = Damage.MISSING_TAIL if len(chain) else Damage.MISSING_SESSION
        earlier = chain.before(last_seq)
        after_seq, after = (earlier.seq, earlier.position) if earlier else (None, -1)
        return Loss(kind, key, last_seq, after_seq, after, min(wanted.named_at for wanted in hole))

    def _is_retention(self, chain: Chain, wanted: Wanted) -> bool:
        """Retention takes only the log's start, so nothing that came after the first checkpoint left."""
        if not self._partition.audit_trimmed or chain.before(wanted.link.seq):
            return False
        return self.run is None or (
            wanted.by_checkpoint_at in (None, self.run.positions[0])
            and wanted.link.at_ms <= self.run.first_at_ms + _CLOCK_SKEW_MS
        )

    def _missing_end(self) -> Iterator[Finding]:
        links, partition, bookmark = self._links, self._partition, self._partition.bookmark
        if bookmark:
            if (
                links.has(None, bookmark)
                or links.spoilt.holds(None, bookmark.seq, short(bookmark.mac))
                or (None, short(bookmark.mac)) in links.wanted  # a later checkpoint shows it as a gap
            ):
                return
            message = (
                f"The store has seen a checkpoint, number {bookmark.seq}, that the audit lacks. "
                "The audit was cut short or replaced."
            )
        elif partition.finished and not (self.run and self.run.closed):
            last = links.last_position
            if last >= 0 and (last == links.spoilt.last_position or last in self._foreign_checkpoints):
                return  # what stands in the closing checkpoint's place has its own finding
            state = "is empty" if last < 0 else "does not end in a closing checkpoint"
            message = f"The audit {state}. Its end was cut off, or the run has not finished."
        else:
            return
        if links.spoilt.could_hold(None, max(self._end, links.last_position - 1), math.inf):
            return
        yield Finding(Damage.MISSING_LOG_TAIL, f"the end of {partition.audit_name}", message, (), True)

    def _fork(self) -> Iterator[Finding]:
        if self._forks:
            yield self._about(
                Damage.FORK,
                self._forks,
                "There are two histories of {}. These records are signed, but not all of them belong here: "
                "some come from another run or another writer.",
            )

    def _reordered(self) -> Iterator[Finding]:
        if misplaced := self._links.misplaced:
            yield self._about(Damage.REORDERED, misplaced, "Records of {} are not in their written order.")

    def _about(self, kind: Damage, records: list[tuple[ChainKey, int]], sentence: str) -> Finding:
        sessions = sessions_among(key for key, _ in records)
        subjects = ["the checkpoints"] if any(key is None for key, _ in records) else []
        subjects += [named(sessions)] if sessions else []
        where = place(self._partition.audit_name, self._partition.unit, (at for _, at in records))
        return Finding(kind, where, sentence.format(" and of ".join(subjects)), sessions, not sessions)
