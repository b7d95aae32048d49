"""What the desk keeps of the decisions that it reads, within fixed bounds.

A scope is a tenant, or None for all of them together.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.vitals import Vitals
from stream_app.model.clock import DAY_MS, now_ms
from stream_app.model.events import SessionKey

# For all tenants together, as many for single ones, and as many earlier ones. A replay's time goes by it.
_SAMPLED_DECISIONS = 5000
_KEPT_BY_A_THINNING = 0.8


class Days(IntEnum):
    """How far back a question looks."""

    DAY = 1
    WEEK = 7
    MONTH = 30

    def steps(self) -> range:
        """When each of its hours or UTC days starts. The last is the one under way."""
        step_ms, past = (DAY_MS // 24, 23) if self is Days.DAY else (DAY_MS, self.value)
        last = now_ms() // step_ms
        return range((last - past) * step_ms, (last + 1) * step_ms, step_ms)


def _scopes(recorded: Recorded) -> set[str | None]:
    return {None, recorded.key.tenant}


class SteppedVitals:
    def __init__(self, step_ms: int) -> None:
        self._step_ms = step_ms
        self._steps: defaultdict[tuple[str | None, int], Vitals] = defaultdict(lambda: Vitals(step_ms))

    def take(self, run: Sequence[Recorded]) -> None:
        sorted_out: defaultdict[tuple[str | None, int], list[Recorded]] = defaultdict(list)
        for recorded in run:
            at_ms = recorded.decision.state.updated_at_ms
            for scope in _scopes(recorded):
                sorted_out[scope, at_ms - at_ms % self._step_ms].append(recorded)
        for place, decisions in sorted_out.items():
            self._steps[place].take(decisions)

    def drop_before(self, start_ms: int) -> None:
        for place in [place for place in self._steps if place[1] < start_ms]:
            del self._steps[place]

    def of(self, scope: str | None, steps: range) -> Vitals:
        whole = Vitals(self._step_ms)
        for start_ms in steps:
            for name, part in vars(self._steps.get((scope, start_ms), Vitals())).items():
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
    """The largest is the one to be thinned, so a busy tenant does not crowd a quiet one out."""

    def __init__(self) -> None:
        self.by_scope: defaultdict[str | None, Sample] = defaultdict(Sample)
        # The latest from before the period, so that a session under way at its start is replayed whole.
        self._earlier: OrderedDict[SessionKey, list[Recorded]] = OrderedDict()
        self._earlier_decisions = 0

    def take(self, run: Sequence[Recorded], start_ms: int) -> None:
        for recorded in run:
            session = self._earlier.pop(recorded.key, [])
            session.append(recorded)
            self._earlier_decisions += 1
            if recorded.decision.state.updated_at_ms < start_ms:
                self._earlier[recorded.key] = session
                continue
            self._earlier_decisions -= len(session)
            for scope in _scopes(recorded):
                for each in session:
                    self.by_scope[scope].add(each)
        while self._earlier_decisions > _SAMPLED_DECISIONS:
            self._earlier_decisions -= len(self._earlier.popitem(last=False)[1])
        for samples in self._budgets:
            while sum(each.decisions for each in samples) > _SAMPLED_DECISIONS:
                largest = max(samples, key=lambda each: each.decisions)
                largest.thin(largest.share * _KEPT_BY_A_THINNING, 0)

    def drop_before(self, start_ms: int) -> None:
        for sample in self.by_scope.values():
            sample.thin(sample.share, start_ms)

    @property
    def are_sparse(self) -> bool:
        """A burst has passed, and left a share far smaller than there is room for. A share cannot grow."""
        return any(
            sum(each.decisions for each in samples) < _SAMPLED_DECISIONS / 8
            for samples in self._budgets
            if any(each.share < 1 for each in samples)
        )

    @property
    def _budgets(self) -> tuple[list[Sample], list[Sample]]:
        return [self.by_scope[None]], [each for scope, each in self.by_scope.items() if scope is not None]
