"""Fuzzes the spool reader, the wire decoder and the importers for longer than the tests do.

python -m benchmarks.fuzz [--seconds 60] [--first 0] [TARGET ...]
"""

import argparse
import sys

from tests.e2e.fuzz.harness import TARGETS, fuzz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", default=TARGETS, metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--first", type=int, default=0, help="the first seed; 0 also runs the cases built by hand")
    options = parser.parse_args()
    failed = False
    for target in options.targets:
        cases, failure = fuzz(target, options.first, 10**12, options.seconds, heavy=True)
        print(f"{target}: {cases:,} cases, {failure or 'no crash, hang or runaway memory'}", flush=True)
        failed |= failure is not None
    sys.exit(failed)


if __name__ == "__main__":
    main()
