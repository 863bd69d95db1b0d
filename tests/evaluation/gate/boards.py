"""Experiments whose truth is known, for the tests and the benchmark of the leaderboard and the gate."""

import re
from itertools import count
from statistics import fmean

from aer.evaluation import variants
from aer.evaluation.gate.regression import decide
from aer.schemas import events as e
from tests.analytics.trials import grouped
from tests.data import data_dir
from tests.runs import SECOND, T0, judge, make_run

_order = count()


def attempt(experiment, variant, case, scores, *body, repeat=1, closed="completed", labels=(), given=(), **header):
    """A run as an evaluation records it, later than all before. `scores` is `correct`, a dict of scores, or None."""
    names = {variants.EXPERIMENT: experiment, variants.VARIANT: variant, variants.CASE: case}
    started = e.Started(labels={**names, variants.REPEAT: str(repeat), **dict(labels)}, **dict(given))
    number = next(_order)
    run_id = header.pop("run_id", f"attempt-{number}")
    run = make_run(
        *body, run_id=run_id, start=T0 + number * SECOND, closed=closed, started=started, origin="replay", **header
    )
    named = scores if isinstance(scores, dict) else {} if scores is None else {"correct": scores}
    return [*run, *(judge(run_id, value, name=name) for name, value in named.items())]


def suite(experiment, **sides):
    """Each variant has a list of scores, for the cases c0, c1..."""
    return [attempt(experiment, name, f"c{at}", own) for name, scores in sides.items() for at, own in enumerate(scores)]


def published():
    """AgentDojo's runs, tool calls, success and runs with a loop, by model, from the data's README."""
    section = (data_dir() / "README.md").read_text().split("### `agentdojo/`")[1].split("###")[0]
    found = re.findall(r"^\| (\S+) \| (\d+) \| (\d+) \| ([\d.]+%) \| (\d+)", section, re.MULTILINE)
    return {model: (int(runs), int(calls), success, int(loops)) for model, runs, calls, success, loops in found}


def as_published(rows):
    return {row["variant"]: (row["runs"], row["tool_calls"], f"{row['correct']:.1%}", row["loops"]) for row in rows}


def failure_rate(random, runs, trials, *, cases=None, repeats=(1, 1), drop=0.0, scores=1, **options):
    """Both sides draw each case's runs from the same ones. Then the candidate loses `drop` of its mean, on average.

    Beside the outcome, the scores are economy in tool calls and in distinct tools.
    """
    pools = list(grouped(runs, "task").values())
    harm = drop / fmean(fmean(run["outcome"] for run in pool) for pool in pools)
    measures = [
        lambda run, spoilt: run["outcome"] * (not spoilt or random.random() >= harm),
        lambda run, _: 1 / (1 + len(run["tools"])),
        lambda run, _: 1 / (1 + len(set(run["tools"]))),
    ][:scores]
    failed = 0
    for _ in range(trials):
        drawn = [[random.choices(pool, k=k) for k in repeats] for pool in random.sample(pools, cases or len(pools))]
        given = {
            str(at): [([measure(run, False) for run in old], [measure(run, True) for run in new]) for old, new in drawn]
            for at, measure in enumerate(measures)
        }
        failed += any(check.regressed for check in decide(given, **options))
    return failed / trials
