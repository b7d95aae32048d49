"""What the desk keeps of the decisions that it reads, within fixed bounds.

A scope is a tenant, or None for all of them together.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.vitals import Vitals
from stream_app.model.clock import now_ms
from stream_app.model.events import SessionKey

HOUR_MS = 3_600_000
HOURS = 24
_SAMPLED_DECISIONS = 10_000  # for all tenants together, and as many again for single ones


def day_start_ms() -> int:
    """The hour under way is the last of the 24."""
    return (now_ms() // HOUR_MS - HOURS + 1) * HOUR_MS


def _scopes(recorded: Recorded) -> set[str | None]:
    return {None, recorded.key.tenant}


class HourlyVitals:
    def __init__(self) -> None:
        self._hours: defaultdict[tuple[str | None, int], Vitals] = defaultdict(lambda: Vitals(HOUR_MS))

    def take(self, run: Sequence[Recorded]) -> None:
        sorted_out: defaultdict[tuple[str | None, int], list[Recorded]] = defaultdict(list)
        for recorded in run:
            for scope in _scopes(recorded):
                sorted_out[scope, recorded.decision.state.updated_at_ms // HOUR_MS * HOUR_MS].append(recorded)
        for place, decisions in sorted_out.items():
            self._hours[place].take(decisions)

    def drop_before(self, start_ms: int) -> None:
        for place in [place for place in self._hours if place[1] < start_ms]:
            del self._hours[place]

    def of(self, scope: str | None, start_ms: int) -> Vitals:
        whole = Vitals(HOUR_MS)
        for hour_ms in range(start_ms, start_ms + HOURS * HOUR_MS, HOUR_MS):
            for name, part in vars(self._hours.get((scope, hour_ms), Vitals())).items():
                if isinstance(part, Counter | dict):  # a Counter's update adds
                    vars(whole)[name].update(part)
        return whole


@dataclass
class Sample:
    """Whole sessions, drawn by lot, so that a busy day is replayed evenly and quickly."""

    share: float = 1
    sessions: dict[SessionKey, list[Recorded]] = field(default_factory=dict)
    decisions: int = 0

    def add(self, recorded: Recorded) -> None:
        if recorded.key in self.sessions or self._is_drawn(recorded.key):
            self.sessions.setdefault(recorded.key, []).append(recorded)
            self.decisions += 1

    def thin(self, share: float, start_ms: int) -> None:
        self.share = share
        self.sessions = {
            key: decisions
            for key, decisions in self.sessions.items()
            if decisions[-1].decision.state.updated_at_ms >= start_ms and self._is_drawn(key)
        }
        self.decisions = sum(map(len, self.sessions.values()))

    def _is_drawn(self, key: SessionKey) -> bool:
        return self.share == 1 or key.lot("console") < self.share


class Samples:
    """The largest is the one to be halved, so a busy tenant does not crowd a quiet one out."""

    def __init__(self) -> None:
        self.by_scope: defaultdict[str | None, Sample] = defaultdict(Sample)

    def take(self, run: Sequence[Recorded]) -> None:
        for recorded in run:
            for scope in _scopes(recorded):
                self.by_scope[scope].add(recorded)
        of_tenants = [sample for scope, sample in self.by_scope.items() if scope is not None]
        for samples in ([self.by_scope[None]], of_tenants):
            while sum(each.decisions for each in samples) > _SAMPLED_DECISIONS:
                largest = max(samples, key=lambda each: each.decisions)
                largest.thin(largest.share / 2, 0)

    def drop_before(self, start_ms: int) -> None:
        for sample in self.by_scope.values():
            sample.thin(sample.share, start_ms)
