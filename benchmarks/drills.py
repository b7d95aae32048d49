"""What one worker does in bad times, at full size and with default settings."""

import itertools
import time

from benchmarks.bench import Bench, Watch
from benchmarks.scripted_judge import JudgeProcess
from benchmarks.traffic import conversations
from tests.support.commands import turn
from tests.support.deployment import Deployment, wait_until


def restart(bench: Bench, scale: float) -> list[str]:
    lines = []
    with JudgeProcess(0.2) as judge, bench.deployment(judge.env) as deployment:
        worker, sent = deployment.start_worker(), 0
        for number, name in enumerate(("kill -9", "SIGTERM", "kill -9 and an emptied Redis")):
            events = conversations(int(3000 * scale), turns=8, name=f"round{number}-")
            deployment.produce(events)
            Watch(deployment, worker).until(sent + len(events) // 2)
            worker.stop() if name == "SIGTERM" else worker.kill()
            if "Redis" in name:
                deployment.empty_redis()
            deployment.produce([turn(f"after {name}")])
            sent += len(events) + 1
            began_at = time.monotonic()
            worker = deployment.start_worker()
            time.sleep(1)  # for calls of the old worker that were still on their way
            calls = judge.calls.value
            wait_until(lambda before=calls: judge.calls.value > before, "a judge call")
            lines.append(f"After {name}, a new worker was judging in {time.monotonic() - began_at:.1f} s.")
    return lines


def outage(bench: Bench, scale: float) -> list[str]:
    sessions, lasts_s = int(10_000 * scale), 600 * scale
    events = conversations(sessions, turns=4)
    with JudgeProcess(0.2) as judge, bench.deployment(judge.env) as deployment:
        judge.failing.value = True
        watch = Watch(deployment, deployment.start_worker().ready())
        began_at, steps = time.monotonic(), 100
        for step in range(steps):
            deployment.produce(events[len(events) * step // steps : len(events) * (step + 1) // steps])
            time.sleep(max(0, began_at + lasts_s * (step + 1) / steps - time.monotonic()))
        watch.until(len(events))
        restricted, calls = _restricted(deployment), [judge.calls.value]

        judge.failing.value = False
        recovered_at = time.monotonic()
        while calls[-1] - calls[0] < sessions:
            time.sleep(1)
            calls.append(judge.calls.value)
        while _restricted(deployment):
            time.sleep(1)
        took_s = time.monotonic() - recovered_at
        reviews = sum(event["action"] == "human_review" for event in deployment.events("actions"))
    per_s = [later - earlier for earlier, later in itertools.pairwise(calls)]
    first = list(itertools.dropwhile(lambda count: not count, per_s))[:5]
    return [
        f"The judge failed for {lasts_s:.0f} s, while {sessions:,} sessions sent {len(events):,} turns.",
        f"It got {calls[0]:,} calls. {restricted:,} sessions were restricted, and {reviews} went to review.",
        f"All were rescored {took_s:.0f} s after it came back, with {judge.calls.value - calls[0]:,} calls.",
        f"Calls in each of its first seconds: {first}; at most {max(per_s):,} in one.",
    ]


def backlog(bench: Bench, scale: float) -> list[str]:
    parts, sessions = 10, int(12_500 * scale)
    with JudgeProcess(0.2) as judge, bench.deployment(judge.env) as deployment:
        for part in range(parts):
            deployment.produce(conversations(sessions, turns=8, seed=part, name=f"p{part}-"))
        watch = Watch(deployment, deployment.start_worker())
        began_at, peaks, total = watch.until(1), [], parts * sessions * 8
        for part in range(1, parts + 1):
            ended_at = watch.until(total * part // parts)
            peaks.append(round(watch.peak_mib))
        stored = deployment.redis.info("memory")["used_memory"] / (parts * sessions)
        return [
            f"{total:,} waiting turns took {ended_at - began_at:.0f} s.",
            f"Of {judge.calls.value:,} judge calls, {judge.stale.value} were on stale state.",
            f"Peak memory after each tenth, in MiB: {peaks}.",
            f"Redis holds {stored:,.0f} bytes for each session.",
        ]


def flood(bench: Bench, scale: float) -> list[str]:
    burst, bystanders = int(200_000 * scale), conversations(sessions=200, turns=1)
    with JudgeProcess(0.2) as judge, bench.deployment(judge.env) as deployment:
        watch = Watch(deployment, deployment.start_worker().ready())
        sent_at = {}
        for bystander in bystanders:
            deployment.produce(turn("flooder", "and again " * 20) for _ in range(burst // len(bystanders)))
            sent_at[bystander["session_id"]] = time.time()
            deployment.produce([bystander])
            watch.actions()
            time.sleep(0.1)
        while deployment.committed_offsets() < burst + len(bystanders):
            watch.actions()
            time.sleep(0.5)
        waits_s = sorted(
            record.timestamp()[1] / 1000 - sent_at[name]
            for record in deployment.records("actions")
            if (name := record.key().decode()) in sent_at
        )
        last = deployment.actions()["flooder"][-1]
        return [
            f"One session sent {burst:,} turns, for {judge.calls.value - len(bystanders)} judge calls. "
            f"It ended in {last['action']} ({', '.join(last['reasons'])}).",
            f"{len(waits_s)} other sessions were decided in {waits_s[len(waits_s) // 2]:.2f} s at the median "
            f"and {waits_s[-1]:.2f} s at most. Peak memory was {watch.peak_mib:.0f} MiB.",
        ]


def _restricted(deployment: Deployment) -> int:
    return sum(events[-1]["action"] != "continue" for events in deployment.actions().values())
