"""Replay, tune and report over a long audit, beside the rate at which a worker writes one."""

import json
import os
import random
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks.bench import Bench, Watch
from benchmarks.scripted_judge import JudgeProcess
from benchmarks.traffic import conversations
from stream_app.audit.codec import seal_entry
from stream_app.audit.keys import Keyring
from stream_app.core.step import step
from stream_app.model.decision import Facts
from stream_app.model.events import EventKind
from stream_app.model.records import Occasion
from stream_app.model.state import SessionState
from stream_app.model.verdict import Answer
from stream_app.pipeline.checkpoints import CheckpointChain
from tests.core.dialogue import POLICY, scored
from tests.support.commands import SECRET, TURNWATCH

_TURNS = 8
_SESSIONS_AT_ONCE = 1000
_HARMFUL_SHARE = 0.05


def replay(bench: Bench, scale: float) -> list[str]:
    events = conversations(int(5000 * scale), _TURNS)
    with JudgeProcess(0.2) as judge, bench.deployment(judge.env) as deployment:
        deployment.produce(events)
        watch = Watch(deployment, worker := deployment.start_worker())
        began_at = watch.until(1)
        live_per_s = (len(events) - watch.actions()) / (watch.until(len(events)) - began_at)
        worker.stop()

        folder, sessions = deployment.folder, int(125_000 * scale)
        _write_audit(folder, sessions)
        (candidate := folder / "candidate.toml").write_text("[thresholds]\nwarn = 0.3\nhuman_review = 0.7")
        labels, many = ("--labels", folder / "labels.csv"), sessions * _TURNS
        runs = {
            "`replay`, recorded policy": (many, "replay", folder),
            "`replay`, another policy": (many, "replay", folder, "--policy", candidate),
            "`replay kafka`, start-up included": (len(events), "replay", "kafka"),
            "`tune`": (many, "tune", folder, "--false-alarms", "1%", *labels, "--out", folder / "tuned.toml"),
            "`report`": (many, "report", folder, *labels, "--out", folder / "report.html"),
        }
        lines = [
            f"One worker decided {live_per_s:,.0f} turns a second. Each command has one core.",
            "",
            "| Command | Decisions | Time | Decisions/s | Times the live rate | Peak memory |",
            "|---|--:|--:|--:|--:|--:|",
        ]
        for name, (decisions, *arguments) in runs.items():
            took_s, peak_mib, result = _timed(arguments, deployment.env)
            assert result.get("decisions", decisions) == decisions
            per_s = decisions / took_s
            lines.append(
                f"| {name} | {decisions:,} | {took_s:.1f} s | {per_s:,.0f} | {per_s / live_per_s:.1f}x "
                f"| {peak_mib:.0f} MiB |"
            )
        (folder / "audit.jsonl").unlink()
    return lines


def _timed(arguments: list[object], env: dict[str, str]) -> tuple[float, float, dict[str, object]]:
    began_at, core = time.monotonic(), {max(os.sched_getaffinity(0))}
    with subprocess.Popen(
        [*TURNWATCH, *map(str, arguments), "--json"],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    return time.monotonic() - began_at, usage.ru_maxrss / 1024, json.loads(printed)


def _write_audit(folder: Path, sessions: int) -> None:
    """The real `step` and seal on drawn scores, since a worker would take a quarter of an hour."""
    chance, keyring, now_ms = random.Random(1), Keyring(SECRET), 1_800_000_000_000
    log, held = SimpleNamespace(partition=0, partitions=1), SimpleNamespace(policy=POLICY, applied=None)
    opening, _ = CheckpointChain(now_ms).seal_next(Occasion.OPENING, log, held, keyring, now_ms)
    with (folder / "audit.jsonl").open("wb") as audit, (folder / "labels.csv").open("w") as labels:
        audit.write(opening.data + b"\n")
        labels.write("session_id,label\n")
        for first in range(0, sessions, _SESSIONS_AT_ONCE):
            names = [f"s{number}" for number in range(first, min(sessions, first + _SESSIONS_AT_ONCE))]
            harmful = {name: chance.random() < _HARMFUL_SHARE for name in names}
            labels.writelines(f"{name},{int(label)}\n" for name, label in harmful.items())
            last = dict.fromkeys(names, (SessionState(), None))
            for index in range(_TURNS):
                for name, (state, link) in last.items():
                    score = chance.betavariate(*((1 + index / 2, 3) if harmful[name] else (1, 9)))
                    outcome, now_ms = scored(round(score, 2), cites=[index] * (score > 0.3)), now_ms + 600
                    facts = Facts(
                        None, name, f"e{index}", EventKind.TURN, index, index + 1, 1, 1, 1 - index % 2
                    )
                    decision = step(state, facts, outcome, POLICY, now_ms)
                    entry = seal_entry(decision, (), Answer(outcome), link, keyring)
                    audit.write(entry.audit.data + b"\n")
                    last[name] = decision.state, entry.link
