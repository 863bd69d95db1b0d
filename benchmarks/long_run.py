"""What a step costs assembly and the rules at the end of a long run, beside its cost in a short one.

    python -m benchmarks.long_run

Each step is a batch of its own, so the run's state is parsed and saved every time, which is the worst case.
"""

import argparse
import time

from aer.stream_processors.rules import Rules, RuleSettings
from aer.stream_processors.stage import advance
from aer.stream_processors.stages.assembly import Assembly
from tests.runs import arrived, make_run, step

_TOOLS = ("search", "read_file", "grep", "run_tests", "edit")


def feed(steps: int, runs: int) -> tuple[float, int]:
    """Feeds runs to assembly, and returns the CPU microseconds a step and the most bytes of state."""
    stage, spent, largest = Assembly(Rules(RuleSettings())), 0.0, 0
    for _ in range(runs):
        events = arrived(make_run(*(step(n, _TOOLS[n % len(_TOOLS)]) for n in range(1, steps + 1)), closed=None))
        saved = {key: state.state for key, state in advance(stage, {}.get, events[:1]).states.items() if state}
        began = time.process_time()
        for event in events[1:]:
            state = advance(stage, saved.get, [event]).states["r1"]
            saved = {"r1": state.state} if state else {}
        spent += time.process_time() - began
        largest = max(largest, len(saved["r1"]))
    return spent / steps / runs * 1e6, largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=100_000)
    longest = parser.parse_args().steps
    feed(10, 10)
    short, _ = measured = feed(10, 1_000)
    print("steps    µs a step  ratio  bytes of state")
    for steps, (cost, size) in ((10, measured), (1_000, feed(1_000, 10)), (longest, feed(longest, 1))):
        print(f"{steps:<8,} {cost:9.0f}  {cost / short:5.2f}  {size:14,}")


if __name__ == "__main__":
    main()
