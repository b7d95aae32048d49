"""Drives turns through two workers while faults land, and checks what they published."""

import argparse
import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from deploy.local import LaunchError
from tests.chaos.checks import violations
from tests.chaos.faults import FAULTS, schedule
from tests.chaos.history import OUTPUT_TOPICS
from tests.chaos.rig import StuckError, open_rig

_WORKERS = 2
_LEAST_TURNS_PER_FAULT = 300
_SNAPSHOT_EVERY_FAULTS = 5
_EXAMPLES = 3


class OutOfTimeError(BaseException):
    """Not an Exception, so that no library on the way swallows it."""


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.run", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the traffic and the faults (%(default)s)")
    parser.add_argument("--turns", type=int, default=100_000, help="how many to send (%(default)s)")
    parser.add_argument("--faults", type=int, default=4 * len(FAULTS), help="how many land (%(default)s)")
    kinds = {"nargs": "+", "choices": FAULTS, "default": list(FAULTS), "metavar": "KIND"}
    parser.add_argument("--kinds", **kinds, help="only these faults, out of: %(choices)s")
    parser.add_argument("--break-acks", action="store_true", help="run faulty workers, which must fail")
    parser.add_argument("--deadline-s", type=int, default=1800, help="for the whole run (%(default)s)")
    options = parser.parse_args()
    if options.faults < 1 or options.deadline_s < 1:
        parser.error("--faults and --deadline-s must be 1 or more")
    if options.turns < options.faults * _LEAST_TURNS_PER_FAULT:
        parser.error(f"each fault needs {_LEAST_TURNS_PER_FAULT} turns to land on: raise --turns")
    return options


def drive(rig, names, landed):
    for _ in range(_WORKERS):
        rig.start_worker()
    rig.wait_for_group()
    rig.snapshot_redis("old")
    for number, name in enumerate(names):
        share = rig.traffic.turns_left // (len(names) - number)
        rig.allow(share)
        worker = rig.random.choice(rig.workers)
        rig.load(worker)
        in_flight = sum(rig.judge.in_flight.values())
        note(f"{number + 1}/{len(names)} {name} ({worker.name}), {in_flight} turns with the judge")
        FAULTS[name](rig, worker)
        landed[name] += 1
        if number % _SNAPSHOT_EVERY_FAULTS == 0:
            rig.snapshot_redis("old")
        rig.wait_for_group()
        rig.send()
        # Not down to nothing, so that the next fault can land on the recovery from this one.
        rig.wait_for_backlog(share // 2)
    note("draining")
    rig.finish()


def run(options, folder):
    """Prints the report, and returns whether every check passed."""
    started_at, landed, stalls = time.monotonic(), Counter(), []
    with open_rig(options, folder) as rig:
        try:
            drive(rig, schedule(options.seed, options.faults, options.kinds), landed)
        except StuckError as error:
            stalls.append(f"{error}, with {rig.traffic.turns_left} turns unsent")
        note("checking")
        history = rig.history()
    found = {"stalls": stalls, "bad_exits": rig.bad_exits} | violations(history)
    passed = not any(found.values())
    if not passed:
        (folder / "history.pickle").write_bytes(pickle.dumps(history))
    print(f"Seed {options.seed}, {time.monotonic() - started_at:.0f} s")
    print_figures(rig.traffic, history, landed)
    for name, lines in found.items():
        print(f"{name.replace('_', ' ')}: {len(lines)}")
        for line in lines[:_EXAMPLES]:
            print(f"    {line[:300]}")
    return passed


def print_figures(traffic, history, landed):
    decisions = [decision for session in history.decisions.values() for decision in session.values()]
    endings = [session[max(session)].standing.action for session in history.decisions.values()]
    outcomes = Counter(decision.status for decision in decisions)
    verdicts = sum(question.score is not None for question in history.questions)
    print(
        f"Sent: {sum(map(len, traffic.sent.values()))} turns in {len(traffic.sent)} "
        f"sessions ({len(traffic.stray_sessions)} keyless or hashed differently), {traffic.resends} resends, "
        f"{len(traffic.malformed)} malformed records\n"
        f"Faults: {landed.total()} ({listed(landed)})\n"
        f"Decisions: {len(decisions)} ({listed(outcomes)})\n"
        f"Sessions ended as: {listed(Counter(endings))}\n"
        f"Identical repeats: {listed({topic: history.repeats(topic) for topic in OUTPUT_TOPICS})}\n"
        f"Dropped by faults: {verdicts - outcomes['scored']} verdicts, "
        f"{len(history.void_audit)} void audit records\n"
    )


def listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))


def note(text):
    """In UTC, like the workers' logs."""
    print(f"{datetime.now(UTC):%H:%M:%S} {text}", file=sys.stderr, flush=True)


def out_of_time(*_):
    raise OutOfTimeError


def main():
    options = parse_options()
    for name in [name for name in os.environ if name.upper().startswith(("TURNWATCH_", "OPENAI_"))]:
        del os.environ[name]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(options.deadline_s)
    folder = Path(tempfile.mkdtemp(prefix="turnwatch-chaos-"))
    try:
        if run(options, folder):
            shutil.rmtree(folder)
            print("\nPASSED")
            return 0
        cause = "a check found violations"
    except OutOfTimeError:
        cause = f"the deadline of {options.deadline_s} s passed"
    except KeyboardInterrupt:
        cause = "interrupted"
    except LaunchError as error:
        cause = str(error)
    print(f"\nFAILED: {cause}. The workers' logs are in {folder}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
