"""How soon a fall in an evaluator's scores raises drift, and how often nothing does. The scores are simulated.

python -m benchmarks.quality_drift
"""

import argparse
import random
from collections.abc import Callable, Iterable
from statistics import median

from aer.schemas.monitoring import RunSummary
from aer.stream_processors.baselines import DriftSettings
from aer.stream_processors.baselines.quality import Quality, QualityWatch

RUN = RunSummary(run_id="r", investigation_id="i", agent="a")
PATIENCE = 500
# Each kind of score is a view of one hidden quality, which is normal and moves by a number of standard deviations.
KINDS: dict[str, Callable[[float], float]] = {
    "continuous": lambda quality: quality,
    "rating, 1 to 5": lambda quality: min(5, max(1, round(3.8 + quality))),
    "pass, 50%": lambda quality: float(quality > 0),
    "pass, 90%": lambda quality: float(quality > -1.2816),
    "pass, 99%": lambda quality: float(quality > -2.3263),
}


def alarms(scores: Iterable[float]) -> list[int]:
    watch = QualityWatch(Quality(), DriftSettings())
    return [at for at, score in enumerate(scores) if (change := watch.observe(RUN, score, 0)) and not change.resolved]


def stream(kind: str, seed: int, before: int, after: int = 0, shift: float = 0.0) -> list[float]:
    rng = random.Random(f"{kind} {seed} {before} {shift}")
    return [KINDS[kind](rng.gauss(shift * (at >= before), 1)) for at in range(before + after)]


def delay(kind: str, seeds: int, before: int, shift: float) -> str:
    found = ([at - before + 1 for at in alarms(stream(kind, n, before, PATIENCE, shift))] for n in range(seeds))
    middle = median(next((at for at in each if at > 0), 10 * PATIENCE) for each in found)
    return f"{middle:.0f}" if middle <= PATIENCE else f"over {PATIENCE}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    seeds = parser.parse_args().seeds
    print("| scores | false alarms | after a rise | fall of 0.5 | of 1 | of 2 | of 1, after 60 scores |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        false = sum(len(alarms(stream(kind, seed, 10_000))) for seed in range(seeds))
        rises = sum(len(alarms(stream(kind, seed, 500, PATIENCE, 1))) for seed in range(seeds))
        delays = [delay(kind, seeds, *case) for case in ((500, -0.5), (500, -1), (500, -2), (60, -1))]
        print(f"| {kind} | {false} in {seeds * 10_000:,} | {rises} of {seeds} | {' | '.join(delays)} |", flush=True)


if __name__ == "__main__":
    main()
