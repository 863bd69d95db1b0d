"""Does an evaluator earn its place in branch search? Run: python -m benchmarks.search

The task is a number puzzle: from a start, reach a target exactly in at most 8 moves. The proposer is simulated, and
picks moves at random. Every method has the same budget of proposals, and an answer is checked by doing its moves again.
"""

import argparse
import tempfile
from collections.abc import Callable
from random import Random

from rich.console import Console
from rich.table import Table

import aer
from aer.analytics.stats.differences import Sample, paired
from aer.analytics.stats.intervals import wilson
from aer.evaluation import Attempt, Proposal, Trail, search

MOVES: dict[str, Callable[[int], int]] = {
    **{f"{step:+d}": (lambda value, step=step: value + step) for step in (1, 3, 7, 19, -2, -11)},
    "*2": lambda value: value * 2,
    "*3": lambda value: value * 3,
}
MOST_MOVES = 8
SAMPLES, KEEP = 5, 2
BUDGET = SAMPLES + (MOST_MOVES - 1) * SAMPLES * KEEP


def puzzle(seed: int) -> tuple[int, int]:
    """A start and a target. The target is where five random moves lead, so it can be reached."""
    random = Random(f"puzzle {seed}")
    while True:
        start = random.randint(2, 20)
        target = after(start, random.choices(list(MOVES), k=5))
        if target > start + 20:
            return start, target


def after(value: int, moves: list[str]) -> int:
    for move in moves:
        value = MOVES[move](value)
    return value


def solves(method: str, seed: int) -> tuple[bool, int]:
    """Whether it solved the puzzle, and the proposals that it used. Every method knows a solution when it has one."""
    start, target = puzzle(seed)

    def propose(trail: Trail) -> Proposal:
        moves = [*(trail.output or "").split(), trail.random.choice(list(MOVES))]
        return Proposal(" ".join(moves), done=after(start, moves) == target)

    def distance(attempt: Attempt) -> int:
        return abs(after(start, attempt.output.split()) - target)

    def nearness(attempt: Attempt) -> float:
        return 1 / (1 + distance(attempt))

    def noisy(attempt: Attempt) -> float:
        return nearness(attempt) * Random(f"{seed} {attempt.output}").lognormvariate(0, 0.5)

    def chance(attempt: Attempt) -> float:
        return Random(f"{seed} {attempt.output}").random()

    beam = {"samples": SAMPLES, "keep": KEEP, "rounds": MOST_MOVES}
    evaluator, shape = {
        "search": (nearness, beam),
        "search, noisy evaluator": (noisy, beam),
        "random pruning": (chance, beam),
        "single path": (chance, {"samples": 1, "keep": 1, "depth": MOST_MOVES, "rounds": 1}),
        "single paths, restarted": (chance, {"samples": BUDGET, "keep": 1, "depth": MOST_MOVES, "rounds": 1}),
    }[method]
    found = search(propose, evaluator, task=f"From {start} reach {target}", budget=BUDGET, seed=seed, **shape)
    moves = found.best.output.split()
    return len(moves) <= MOST_MOVES and after(start, moves) == target, found.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(parser.parse_args().seeds)
    methods = ("search", "search, noisy evaluator", "random pruning", "single path", "single paths, restarted")
    with tempfile.TemporaryDirectory() as home:
        aer.configure(home=home, kafka="")
        results = {method: [solves(method, seed) for seed in seeds] for method in methods}
    table = Table(
        "method", "solved", "search's lead, points", "mean proposals", title=f"{len(seeds)} puzzles, budget {BUDGET}"
    )
    for method, outcomes in results.items():
        share = wilson(sum(solved for solved, _ in outcomes), len(seeds))
        leads = [ours - theirs for (ours, _), (theirs, _) in zip(results["search"], outcomes, strict=True)]
        lead = paired(Sample.of(leads), sum(map(bool, leads)), shares=True).estimate
        table.add_row(
            method,
            "{:.1%} [{:.1%}, {:.1%}]".format(*share),
            "" if method == "search" else "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * part for part in lead)),
            f"{sum(steps for _, steps in outcomes) / len(seeds):.0f}",
        )
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
