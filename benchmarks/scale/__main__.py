"""Measures how aer's costs grow, on real steps that repeat under new ids.

  growth     the time for ten times the events          throughput.py
  workers    two Faust workers against one              throughput.py
  soak       memory through a long, paced load          memory.py
  import     memory through a large import              memory.py
  open-runs  a worker's cost for each run that is open  open_runs.py

Each file says how it measures. Results are read back and checked, and if any are incomplete the exit status is 1.
It needs Linux, and the broker and public data of docs/contributing.md.
"""

import argparse
import signal
import sys

from benchmarks.peers.harness import Harness
from benchmarks.peers.results import parser_for, report
from benchmarks.scale import memory, open_runs, throughput

BENCHMARKS = {
    "growth": lambda harness, options: throughput.growth(harness, options.steps),
    "workers": lambda harness, options: throughput.workers(harness, options.steps),
    "soak": lambda harness, options: memory.soak(harness, options.seconds, options.rate),
    "import": lambda harness, options: memory.importing(harness, options.megabytes),
    "open-runs": lambda harness, options: open_runs.measure(harness, options.runs),
}
_SIZES = {
    "--steps": (200_000, "growth's larger workload, and the workers' backlog"),
    "--seconds": (600, "the soak's length"),
    "--rate": (200, "the soak's steps a second, for each deployment"),
    "--megabytes": (1_000, "the imported file's size"),
    "--runs": (100_000, "how many are open at once"),
}


def _size(text: str) -> int:
    if not text.isdecimal() or int(text) < 10:
        raise argparse.ArgumentTypeError(f"give a whole number from 10 up, not {text!r}")
    return int(text)


def main(arguments: list[str]) -> int:
    parser = parser_for("benchmarks.scale", __doc__, BENCHMARKS)
    for flag, (default, meaning) in _SIZES.items():
        parser.add_argument(flag, type=_size, default=default, metavar="N", help=f"{meaning} ({default:,})")
    options = parser.parse_args(arguments)
    with Harness(peers=False) as harness:
        names = options.names or BENCHMARKS
        chosen = {name: lambda name=name: BENCHMARKS[name](harness, options) for name in names}
        return report(chosen, options.format, harness.versions, harness.notes)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are ended and topics deleted
    sys.exit(main(sys.argv[1:]))
