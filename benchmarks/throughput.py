"""The worker beside its peers, each draining the same backlog."""

import sys
from typing import NamedTuple

from benchmarks.bench import Bench, Watch
from benchmarks.scripted_judge import JudgeProcess
from benchmarks.traffic import conversations

_JUDGE_DELAY_S = 0.2
_FAUST = [sys.executable, "-m", "benchmarks.peers.plain_faust", "worker"]
_CONCURRENCIES = (100, 200, 400)


class Result(NamedTuple):
    name: str
    turns_per_s: float
    cpu_us_per_turn: float
    peak_mib: float
    stale_share: float


def compare(bench: Bench, scale: float) -> list[str]:
    events = conversations(sessions=int(4000 * scale), turns=8)
    _drain(bench, "warms the broker", events[: len(events) // 4], None, {})
    ours = _drain(bench, "Turnwatch", events, None, {})
    peers = [
        _best_of(bench, "Plain Faust agent", events, {}),
        _best_of(bench, "Plain Faust agent, SDK on aiohttp", events, {"PEER_TUNED": "1"}),
    ]
    return [
        f"{len(events):,} turns in {len(events) // 8:,} sessions; the scripted judge takes 200 ms.",
        "",
        "| Worker | Turns/s | Turnwatch's ratio | CPU per turn | Peak memory | Judged on stale state |",
        "|---|--:|--:|--:|--:|--:|",
        *(
            f"| {each.name} | {each.turns_per_s:,.0f} | {ours.turns_per_s / each.turns_per_s:.2f}x "
            f"| {each.cpu_us_per_turn:,.0f} µs | {each.peak_mib:.0f} MiB | {each.stale_share:.1%} |"
            for each in (ours, *peers)
        ),
    ]


def _best_of(bench: Bench, name: str, events: list[dict[str, str]], settings: dict[str, str]) -> Result:
    results = [
        _drain(bench, f"{name}, concurrency {n}", events, _FAUST, settings | {"PEER_CONCURRENCY": str(n)})
        for n in _CONCURRENCIES
    ]
    return max(results, key=lambda result: result.turns_per_s)


def _drain(
    bench: Bench, name: str, events: list[dict[str, str]], command: list[str] | None, settings: dict[str, str]
) -> Result:
    """Timed from the first action to the last, so that start-up counts for no one."""
    with JudgeProcess(_JUDGE_DELAY_S) as judge, bench.deployment(judge.env | settings) as deployment:
        deployment.produce(events)
        watch = Watch(deployment, deployment.start_worker(command))
        began_at, cpu_before_s = watch.until(1), watch.cpu_s
        turns = len(events) - watch.actions()
        took_s = watch.until(len(events)) - began_at
        cpu_us = 1e6 * (watch.cpu_s - cpu_before_s) / turns
        assert judge.calls.value >= len(events), f"{name} made {judge.calls.value} judge calls"
        result = Result(name, turns / took_s, cpu_us, watch.peak_mib, judge.stale.value / len(events))
    print(f"  {name}: {result.turns_per_s:,.0f} turns/s, {cpu_us:,.0f} µs each", file=sys.stderr)
    return result
