"""`make bench`. Run it on an otherwise idle machine, and compare only figures from the same run."""

import argparse
import signal

from benchmarks import analysis, console, drills, gate, histories, throughput
from benchmarks.bench import Bench

_BENCHMARKS = {
    "throughput": throughput.compare,
    "gate": gate.latency,
    "histories": histories.cost,
    "replay": analysis.replay,
    "console": console.pages,
    "restart": drills.restart,
    "outage": drills.outage,
    "backlog": drills.backlog,
    "flood": drills.flood,
}
_BY_DEFAULT = ["throughput", "gate"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(_BENCHMARKS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each benchmark's size")
    options = parser.parse_args()
    if unknown := set(options.names) - set(_BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    with Bench() as bench:
        for name in options.names or _BY_DEFAULT:
            print(f"\n## {name}\n", *_BENCHMARKS[name](bench, options.scale), sep="\n", flush=True)


if __name__ == "__main__":
    main()
