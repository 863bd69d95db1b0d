"""Compares the Rank page's choice of pairs with random pairs, on simulated judges, and times it on a large store.

    python -m benchmarks.ranking
    python -m benchmarks.ranking --artifacts 100000

Each simulated text has a true strength, and a simulated assessor follows Bradley-Terry. Both ways of choosing get the
same worlds and the same fit. The measure is the share of each task's pairs that the fit puts in their true order.
"""

import argparse
import math
import tempfile
import time
from contextlib import closing
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean, median, stdev

import numpy as np
import urllib3

from aer.config.settings import Settings
from aer.evaluation.preferences.next_pair import Strengths
from aer.runtime.pipeline import OpenStore
from aer.web.app import build_app
from aer.web.listening import serving

TASKS, TEXTS, SPREAD = 10, 10, 1.5
BUDGETS = (50, 100, 200, 300)
_ARTIFACTS = """
INSERT INTO aer_store.events (kind, run_id, seq, event_id, investigation_id, agent, origin, time, body)
SELECT 'artifact', hex(MD5(toString(intDiv(number, 5)))) AS run, 1 + number % 5, toString(number), run, 'writer',
    'live', now64(6), toJSONString(map(
        'artifact_id', concat('a', toString(number)), 'task', concat('Task ', toString(number % {tasks:UInt64})),
        'content', repeat(concat(hex(MD5(toString(number))), ' '), 30)))
FROM numbers({count:UInt64})
"""


def in_order(truth: list[float], outcomes: list[tuple[int, int]]) -> float:
    """Fits by Newton's method, with a Gaussian prior. A pair that the fit cannot tell apart counts half."""
    design = np.zeros((len(outcomes), len(truth)))
    for row, (winner, loser) in enumerate(outcomes):
        design[row, [winner, loser]] = 1, -1
    fit = np.zeros(len(truth))
    for _ in range(6):
        chance = 1 / (1 + np.exp(-design @ fit))
        curvature = (design.T * (chance * (1 - chance))) @ design + np.eye(len(truth)) / 2
        fit += np.linalg.solve(curvature, design.T @ (1 - chance) - fit / 2)
    pairs = [pair for texts in tasks().values() for pair in combinations(texts, 2)]
    return fmean((1 + np.sign(round(fit[a] - fit[b], 9) * (truth[a] - truth[b]))) / 2 for a, b in pairs)


def tasks() -> dict[int, range]:
    return {task: range(task * TEXTS, (task + 1) * TEXTS) for task in range(TASKS)}


def simulate(seed: int, *, informative: bool, budgets: tuple[int, ...] = BUDGETS) -> list[float]:
    random = Random(seed)
    truth = [random.gauss(0, SPREAD) for _ in range(TASKS * TEXTS)]
    pairs = [pair for texts in tasks().values() for pair in combinations(texts, 2)]
    wins = {(a, b): random.random() < 1 / (1 + math.exp(truth[b] - truth[a])) for a, b in pairs}
    random.shuffle(pairs)
    strengths, closed, outcomes = Strengths(), set(), []
    for turn in range(max(budgets)):
        a, b = sorted(strengths.best_pair(tasks(), closed) if informative else pairs[turn])
        closed.add(frozenset((a, b)))
        strengths.learn(a // TEXTS, a, b, "a" if wins[a, b] else "b")
        outcomes.append((a, b) if wins[a, b] else (b, a))
    return [in_order(truth, outcomes[:budget]) for budget in budgets]


def compare(seeds: int) -> None:
    chosen, random = ([simulate(seed, informative=way) for seed in range(seeds)] for way in (True, False))
    print(f"Simulated: {TASKS} tasks of {TEXTS} texts, {seeds} seeds\njudgements  random  informative  gain (95%)")
    for at, budget in enumerate(BUDGETS):
        gains = [100 * (ours[at] - theirs[at]) for ours, theirs in zip(chosen, random, strict=True)]
        shares = [fmean(row[at] for row in rows) for rows in (random, chosen)]
        margin = 1.96 * stdev(gains) / math.sqrt(seeds)
        print(f"{budget:>10}  {shares[0]:>6.1%}  {shares[1]:>11.1%}  {fmean(gains):+.1f} ± {margin:.1f} points")


def time_the_page(count: int, task_count: int) -> None:
    with tempfile.TemporaryDirectory() as home, closing(OpenStore(Settings(home=Path(home)))) as opened:
        opened.store.command(_ARTIFACTS, {"count": count, "tasks": task_count})
        began = time.process_time()
        opened.store.query("SELECT sum(length(content)) FROM artifacts")
        scan, turns = time.process_time() - began, []
        with serving(build_app(opened, opened.settings, "127.0.0.1"), "127.0.0.1", 0) as url:
            for _ in range(11):
                began = time.process_time()
                pair = urllib3.request("POST", f"{url}/api/v1/rank", json={"assessor": "me"}, timeout=300).json()[
                    "pair"
                ]
                sides = {f"artifact_{side}": pair[side]["artifact_id"] for side in "ab"}
                choice = {**sides, "winner": "a", "assessor": "me"}
                assert urllib3.request("POST", f"{url}/api/v1/preferences", json=choice, timeout=300).status == 202
                turns.append(time.process_time() - began)
    first, later = turns[0], median(turns[1:])
    print(f"{count:,} artifacts of 1 kB for {task_count:,} tasks. One scan of them: {scan:.2f} CPU-s")
    print(f"first pair, shown and saved: {first:.2f} CPU-s ({first / scan:.1f} scans)")
    print(f"each later one: {later:.2f} CPU-s ({later / scan:.2f} scans)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--artifacts", type=int, help="Time the page with this many, in place of the simulation.")
    parser.add_argument("--tasks", type=int, default=10_000)
    options = parser.parse_args()
    if options.artifacts:
        time_the_page(options.artifacts, options.tasks)
    else:
        compare(options.seeds)
