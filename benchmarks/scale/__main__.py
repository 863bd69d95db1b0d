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

from benchmarks.peers.results import parser_for, report
from benchmarks.peers.sitting import Sitting
from benchmarks.scale import memory, open_runs, throughput

BENCHMARKS = {
    "growth": lambda sitting, options: throughput.growth(sitting, options.steps),
    "workers": lambda sitting, options: throughput.workers(sitting, options.steps),
    "soak": lambda sitting, options: memory.soak(sitting, options.seconds, options.rate),
    "import": lambda sitting, options: memory.importing(sitting, options.megabytes),
    "open-runs": lambda sitting, options: open_runs.measure(sitting, options.runs),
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
    with Sitting(peers=False) as sitting:
        names = options.names or BENCHMARKS
        chosen = {name: lambda name=name: BENCHMARKS[name](sitting, options) for name in names}
        return report(chosen, options.format, sitting.versions, sitting.notes)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are ended and topics deleted
    sys.exit(main(sys.argv[1:]))
