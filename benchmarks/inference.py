"""Measures how often `report patterns` and `compare` are wrong, through their real SQL.

See docs/reference/comparing.md.

python -m benchmarks.inference [--only patterns] [--times 200]
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import fmean

from aer.analytics.queries.population import ReportOptions
from aer.analytics.queries.runs import RunFilter
from aer.analytics.reports.patterns.search import Search
from aer.sinks.clickhouse.migrate import migrate
from aer.sinks.clickhouse.store import Store
from tests.analytics import trials


def tally(store, title, times, draw, judge):
    random, counts = Random(title), Counter()
    for _ in range(times):
        trials.fill(store, draw(random))
        counts.update({name: int(happened) for name, happened in judge(store).items()})
    print(f"{title}, of {times}: {', '.join(f'{name} {count}' for name, count in counts.items())}", flush=True)


def any_pattern(store):
    return {"any finding": bool(trials.ask(store, "patterns").tables[0].rows)}


def plants(store):
    found = [set(row["pattern"].split(" → ")) for row in trials.ask(store, "patterns").tables[0].rows]

    def naming(tools):
        return sum(not pattern.isdisjoint(tools) for pattern in found)

    return {
        "cause found": naming(trials.CAUSE) > 0,
        "cause listed twice": naming(trials.CAUSE) > 1,
        "hard-task marker found": any(pattern <= {*trials.HARD_TASK} for pattern in found),
        "weak-model marker found": any(pattern <= {*trials.WEAK_MODEL} for pattern in found),
        "a marker beside another tool": naming(trials.HARD_TASK + trials.WEAK_MODEL) > 0,
    }


def any_difference(store):
    report = trials.ask(store, "compare", a="x", b="y", by="version")
    rows = [*trials.table(report, "measures").rows, *trials.table(report, "tools").rows]
    return {
        "any difference": any(row["result"].startswith("B is") for row in rows),
        "outcome's interval excludes 0": rows[0]["difference_low"] * rows[0]["difference_high"] > 0,
    }


def pairs(store, _, least=20):
    """Prints the tool pairs that are most often wrong.

    Beside the adjusted difference is a cruder one: each run against those of its task without the pair.
    """
    runs = trials.agentdojo()
    trials.fill(store, runs)
    search = Search(store, RunFilter(), ReportOptions())
    search.test()
    common = [pattern for pattern in search.patterns if len(pattern.tools) == 2 and pattern.runs >= least]
    print(f"AgentDojo's five pairs most often wrong, of those in {least} runs or more:")
    for pattern in sorted(common, key=lambda pattern: -pattern.wrongs / pattern.runs)[:5]:
        gaps = []
        for peers in trials.grouped(runs, "task").values():
            outcomes = defaultdict(list)
            for run in peers:
                outcomes[tuple(pattern.tools) in pairwise(run["tools"])].append(run["outcome"])
            gaps += [fmean(outcomes[False]) - outcome for outcome in outcomes[True] if outcomes[False]]
        print(
            f"  {' → '.join(pattern.tools)}: {pattern.runs} runs, {pattern.wrongs / pattern.runs:.0%} wrong;"
            f" same tasks {100 * fmean(gaps):+.1f};"
            f" adjusted {100 * pattern.effect.estimate.value:+.1f}, q {pattern.q:.2f}"
        )


def patterns(store, times):
    dojo = trials.agentdojo()
    tally(store, "AgentDojo, shuffled", times, lambda random: trials.shuffled(random, dojo), any_pattern)
    tally(
        store, "AgentDojo, shuffled in tasks", times, lambda random: trials.shuffled(random, dojo, "task"), any_pattern
    )
    tally(store, "AgentDojo, planted", times // 4, lambda random: trials.planted(random, dojo), plants)
    shapes = {
        "100 tasks, 10 models": (100, 10),
        "100 tasks, 10 models, rare errors": (100, 10, 1, 4.5),
        "4 tasks, 2 models, 100 repeats": (4, 2, 100),
        "200 tasks, 1 model, 4 repeats": (200, 1, 4),
    }
    for title, shape in shapes.items():
        tally(
            store,
            f"Simulated, {title}",
            times // 4,
            lambda random, of=shape: trials.simulated(random, *of),
            any_pattern,
        )


def compare(store, times):
    tau = trials.tau_bench()

    def taskless(random):
        return [
            run | {"task": None, "agent_version": "xy"[at < 30]} for at, run in enumerate(random.sample(tau, len(tau)))
        ]

    def few_tasks(random):
        tasks = random.sample(list(trials.grouped(tau, "task").values()), 4)
        return trials.split(random, [run for runs in tasks for run in random.choices(runs, k=30)], 15)

    draws = {
        "2 trials a side": lambda random: trials.split(random, tau, 2),
        "1 trial a side": lambda random: trials.split(random, tau, 1),
        "tasks hidden, 30 runs against 122": taskless,
        "4 tasks, 15 resampled runs a side": few_tasks,
    }
    for title, draw in draws.items():
        tally(store, f"tau-bench against itself, {title}", times, draw, any_difference)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["pairs", "patterns", "compare"])
    parser.add_argument("--times", type=int, default=200, help="shuffles or splits of each kind")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Store.embedded(Path(folder))) as opened:
        migrate(opened)
        for part in (pairs, patterns, compare):
            if arguments.only in (None, part.__name__):
                part(opened, arguments.times)
