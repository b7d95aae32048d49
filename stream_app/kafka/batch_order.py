"""Makes sure that no fetched batch is missed on its way to the lanes.

Around a rebalance Faust drops batches in several places, and can deliver one that was fetched before it.
A later batch that got through would take the commit past the missing records.
"""

from collections import Counter
from typing import NamedTuple


class Stamp(NamedTuple):
    rewinds: int
    partition: int
    number: int


class BatchOrder:
    def __init__(self) -> None:
        self.must_rewind = True
        self._rewinds = 0
        self._stamped: Counter[int] = Counter()
        self._accepted: Counter[int] = Counter()

    def rewinding(self) -> None:
        """Fetching goes back to the committed offsets, so every batch on its way is stale."""
        self.must_rewind, self._rewinds = False, self._rewinds + 1
        self._stamped, self._accepted = Counter(), Counter()

    def stamp(self, partition: int) -> Stamp:
        self._stamped[partition] += 1
        return Stamp(self._rewinds, partition, self._stamped[partition])

    def accept(self, stamp: Stamp) -> bool:
        if stamp.rewinds != self._rewinds:
            return False
        self._accepted[stamp.partition] += 1
        self.must_rewind |= stamp.number != self._accepted[stamp.partition]
        return not self.must_rewind
