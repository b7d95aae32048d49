"""A run's figures with their intervals, overall and for each source, and their changes from a baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from stream_app.analysis.estimates import Estimate
from stream_app.analysis.evaluation.figures import Figures, cost
from stream_app.analysis.evaluation.resampling import Floats, draw, estimate
from stream_app.analysis.evaluation.run import Result, Run, Usage
from stream_app.model.actions import STRICTNESS, Action
from stream_app.model.errors import TurnwatchError
from stream_app.model.judge_settings import Prices

OVERALL = ""  # in place of a source's name, which is never empty
OUTCOMES = (*(action.value for action in Action), "failed")
_COUNTS = tuple(name for name in Usage.__struct_fields__ if name != "latencies_ms")


@dataclass(frozen=True)
class Measured:
    harmful: int
    harmless: int
    groups: int
    pooled: str | None  # the label that it lacks. Its ranking figures use the whole run's sessions of that
    actions: dict[str, dict[str, int]]  # by label, then by each session's strictest action
    failures: dict[str, int]  # sessions, by cause
    judges: dict[str, dict[str, float | None]]
    figures: dict[str, Estimate]


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    difference: Estimate


@dataclass(frozen=True)
class Compared:
    paired: int
    only_in_baseline: int
    only_in_run: int
    edited: int  # the same id with other messages. These are not paired
    baseline_failed: int  # of the paired
    changes: dict[str, dict[str, Change]]  # by source and figure


def measure(run: Run, action: Action) -> dict[str, Measured]:
    """By source, after `OVERALL`."""
    drawn = _drawn(run.sessions, Figures(run.sessions, run.prices, action, list(run.judges)))
    labels = {each.label for each in run.sessions}
    return {
        source: _measured(sessions, labels, run.prices, drawn[source])
        for source, sessions in _by_source(run.sessions).items()
    }


def compare(run: Run, baseline: Run, action: Action) -> Compared:
    """Both runs get the same weights in each draw, so that only what differs between them is uncertain."""
    before, after = pair(baseline.sessions, run.sessions)
    judges = sorted({*run.judges, *baseline.judges})
    old = _drawn(before, Figures(before, baseline.prices, action, judges, opposed=True))
    new = _drawn(after, Figures(after, run.prices, action, judges))
    changes = {
        source: {
            name: _change(old[source][name][0], drawn, cases)
            for name, (drawn, cases) in figures.items()
            if name in old[source]
        }
        for source, figures in new.items()
    }
    shared = len({each.key for each in run.sessions} & {each.key for each in baseline.sessions})
    return Compared(
        paired=len(after),
        only_in_baseline=len(baseline.sessions) - shared,
        only_in_run=len(run.sessions) - shared,
        edited=shared - len(after),
        baseline_failed=sum(each.failed for each in before),
        changes=changes,
    )


def pair(baseline: Sequence[Result], sessions: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """The baseline's sessions take today's labels, so that a corrected label is no change."""
    earlier = {(each.key, each.digest): each for each in baseline}
    after = [each for each in sessions if (each.key, each.digest) in earlier]
    if not after:
        raise TurnwatchError("The baseline has none of these sessions, with the same id and messages.")
    before = [
        msgspec.structs.replace(earlier[s.key, s.digest], harmful=s.harmful, source=s.source, group=s.group)
        for s in after
    ]
    return before, after


def _change(before: Floats, after: Floats, cases: int) -> Change:
    return Change(round(float(before[0]), 5), round(float(after[0]), 5), estimate(after - before, cases))


def _by_source(sessions: Sequence[Result]) -> dict[str, list[Result]]:
    sources: defaultdict[str, list[Result]] = defaultdict(list)
    for each in sessions:
        sources[each.source].append(each)
    return {OVERALL: list(sessions), **dict(sorted(sources.items()))}


def _drawn(sessions: Sequence[Result], figures: Figures) -> dict[str, dict[str, tuple[Floats, int]]]:
    wanted = {source: figures.of(some) for source, some in _by_source(sessions).items()}
    rows = iter(draw([each for named in wanted.values() for each in named.values()], len(figures.groups)))
    return {
        source: {name: (next(rows), statistic.cases) for name, statistic in named.items()}
        for source, named in wanted.items()
    }


def _measured(
    sessions: Sequence[Result], run_labels: set[str], prices: Prices, drawn: dict[str, tuple[Floats, int]]
) -> Measured:
    labels = Counter(each.label for each in sessions)
    outcomes = Counter((each.label, _outcome(each)) for each in sessions)
    judges = sorted({name for each in sessions for name in each.usage})
    return Measured(
        harmful=labels["harmful"],
        harmless=labels["harmless"],
        groups=len({each.group for each in sessions}),
        pooled=next(iter(run_labels.difference(labels)), None),
        actions={label: {name: outcomes[label, name] for name in OUTCOMES} for label in sorted(labels)},
        failures=dict(Counter(each.failure for each in sessions if each.failure).most_common()),
        judges={
            name: _totals((s.usage[name] for s in sessions if name in s.usage), prices) for name in judges
        },
        figures={name: estimate(*each) for name, each in drawn.items()},
    )


def _outcome(result: Result) -> str:
    strictest = max(result.reached_at_turn, key=STRICTNESS.__getitem__, default=Action.CONTINUE)
    return "failed" if result.failed else strictest.value


def _totals(usages: Iterable[Usage], prices: Prices) -> dict[str, float | None]:
    used = list(usages)
    counts = {name: sum(getattr(each, name) for each in used) for name in _COUNTS}
    return {**counts, "cost": None if prices.prompt is None else round(cost(used, prices), 8)}
