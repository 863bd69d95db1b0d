"""Runs seeded cases in a child process, where a crash, a hang or runaway memory is seen and harms nothing else.

Case N of a target is always the same: `python -m tests.e2e.fuzz.harness TARGET N 1` runs it again.
"""

import faulthandler
import importlib
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TARGETS = ("spool", "wire", "importers")
MEMORY_BYTES = 2**30
CASE_SECONDS = 60  # a watchdog, far above what the slowest case takes on a busy machine


class Outcome(NamedTuple):
    cases: int
    failure: str | None


def fuzz(target, first, count, seconds=1e9, *, heavy=False):
    """Stops at the first failure. A target's first cases are built by hand; `heavy` adds those that take seconds."""
    command = [sys.executable, "-m", __name__, target, *map(str, (first, count, seconds, int(heavy)))]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, errors="replace")
    begun = done.stdout.splitlines()
    failure = f"{target} case {begun[-1:]} ended with {done.returncode}:\n{done.stderr[-3_000:]}"
    return Outcome(len(begun), failure if done.returncode else None)


def _run(target, first, count, seconds="1e9", heavy="0"):
    module = importlib.import_module(f"tests.e2e.fuzz.{target}")
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    built = [*module.BUILT, *(module.HEAVY if int(heavy) else ())] if int(first) == 0 else []
    for case in built:
        _watched(case.__name__, case)
    deadline = time.monotonic() + float(seconds)
    for number in range(int(first), int(first) + int(count)):
        _watched(number, lambda folder, number=number: module.case(random.Random(number), folder))
        if time.monotonic() > deadline:
            break


def _watched(name, case):
    print(name, flush=True)
    faulthandler.dump_traceback_later(CASE_SECONDS, exit=True)  # works even while C code holds the interpreter
    with tempfile.TemporaryDirectory() as folder:
        case(Path(folder))


if __name__ == "__main__":
    _run(*sys.argv[1:])
