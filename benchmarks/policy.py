"""Measures the policy: on AgentDojo's recorded outcomes, on a planted problem, and its estimate against the truth.

    python -m benchmarks.policy [dojo] [planted] [coverage] [speed]

The data is in AER_TEST_DATA or ../shared/data. Exits 1 unless the policy clearly beats a uniform pick on held-out
tasks, finds the planted choices, and has intervals that do not clearly cover less than 95%.
"""

import argparse
import os
import sys
import tempfile
import timeit
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean, variance

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import aer
from aer.analytics.stats.intervals import Estimate, mean_interval, wilson
from aer.evaluation import Policy
from aer.evaluation.policy.estimating import Estimator
from aer.evaluation.policy.saved import SavedPolicy
from aer.evaluation.policy.versions import Version
from tests.evaluation.policy.policy_worlds import Dojo, Noise, Planted, dojo_tasks, frozen, trained, tried, true_value


def interval(values: list[float]) -> Estimate:
    return mean_interval(len(values), fmean(values), variance(values))


def shown(estimate: Estimate) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(*estimate)


def dojo(seeds: int) -> bool:
    """Each seed splits the tasks in five anew. Intervals are over tasks, since more seeds bring no new tasks."""
    tasks, models, passed = dojo_tasks(), Dojo.definition.options, True
    hindsight = max(models, key=Dojo(tasks).always)
    runs = 3_000
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(seeds):
        order = Random(seed).sample(range(len(tasks)), len(tasks))
        for fold in range(5):
            training = Dojo([tasks[at] for at in order if at not in order[fold::5]])
            version, _ = trained(training, f"{seed}/{fold}", 3, runs // 3)
            best = max(models, key=training.always)
            for at in order[fold::5]:
                task = Dojo([tasks[at]])
                values["policy, frozen"][at].append(task.value(frozen(version)))
                values["policy, exploring"][at].append(task.value(version))
                values["uniform"][at].append(fmean(map(task.always, models)))
                values["best single, by training tasks"][at].append(task.always(best))
                values["best single, in hindsight"][at].append(task.always(hindsight))
    print(f"AgentDojo: {len(tasks)} tasks, {len(models)} models, {runs:,} runs, {5 * seeds} splits; costs assumed")
    means = {name: [fmean(by_task[at]) for at in range(len(tasks))] for name, by_task in values.items()}
    for name, own in means.items():
        lead = interval([a - b for a, b in zip(means["policy, frozen"], own, strict=True)])
        print(f"  {name:32}{shown(interval(own))}   the frozen policy's lead {shown(lead)}")
        passed &= name != "uniform" or lead.low > 0
    by_seed = [fmean(one[seed] for one in values["policy, frozen"].values()) for seed in range(seeds)]
    print(f"  frozen, by seed: {min(by_seed):.3f} to {max(by_seed):.3f}. In hindsight: {hindsight}", flush=True)
    return passed


def planted(seeds: int) -> bool:
    world = Planted()
    print(f"Planted (simulated), {seeds} seeds: the best is worth {world.best}, and a uniform pick {0.1 + 0.8 / 3:.3f}")
    for runs in (900, 4_500):
        fresh = [tried(world, frozen(trained(world, seed, 3, runs // 3)[0]), 500) for seed in range(seeds)]
        right = [interval([fmean(world.right(*run)[step] for run in some) for some in fresh]) for step in (0, 1)]
        value = interval([fmean(world.chance(*run) for run in some) for some in fresh])
        print(f"  {runs:,} runs: first right {shown(right[0])}, second {shown(right[1])}, value {shown(value)}")
    return all(share.value > 0.9 for share in right)


def coverage(seeds: int) -> bool:
    """Measures how often the estimate's intervals hold the true value.

    The log is made by three versions in turn, as in use. The truth is that of the version learned from all of it.
    """
    passed = True
    for world, runs in ((Planted(), 450), (Noise(), 150), (Dojo(dojo_tasks()), 450)):
        found, option = defaultdict(list), world.definition.options[0]
        for seed in range(8 * seeds):
            version, log = trained(world, seed, 3, runs // 3)
            estimator = Estimator(world.definition, log)
            if isinstance(world, Dojo):
                truths = [world.value(frozen(version)), world.value(version), world.always(option)]
            else:
                fixed = fmean(world.chance(world.context(Random(n)), [option] * 2) for n in range(1_000))
                truths = [true_value(world, frozen(version), 400), true_value(world, version, 400), fixed]
            valued = [*estimator.learned(), estimator.always(option)]
            for name, one, truth in zip(("frozen", "exploring", "one option"), valued, truths, strict=True):
                found[name].append((one, truth))
        print(f"Estimates: {type(world).__name__}, {8 * seeds} logs of {runs} runs")
        for name, pairs in found.items():
            given = [(one.value, truth) for one, truth in pairs if one.value.low is not None]
            covered = wilson(sum(value.low <= truth <= value.high for value, truth in given), len(given))
            error = interval([value.value - truth for value, truth in given])
            print(
                f"  {name:11}covers {shown(covered)}, too high {sum(value.low > truth for value, truth in given)},"
                f" mean error {shown(error)}, width {fmean(value.high - value.low for value, _ in given):.3f},"
                f" warned {sum(bool(one.doubt) for one, _ in pairs)}",
                flush=True,
            )
            passed &= covered.high >= 0.95
    return passed


def speed(_: int) -> bool:
    world = Planted()
    with tempfile.TemporaryDirectory() as home:
        aer.configure(home=home, kafka="")
        SavedPolicy(Path(home), "planted").add(trained(world, 0, 1, 2_000)[0], Version(definition=world.definition))
        policy, context = Policy("planted", world.definition.options), world.context(Random(0))
        with aer.start_investigation(agent="benchmark") as run:
            calls = (lambda: policy.choose(context, run=run), lambda: run.log_step("A step", observation="x" * 500))
            choice, step = (min(timeit.repeat(call, number=200, repeat=10)) / 200 for call in calls)
    print(f"Choosing and recording, from five fields: {choice * 1e6:.0f} µs, or {choice / step:.1f} times log_step")
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (dojo, planted, coverage, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"{min(unknown)} is not one of {', '.join(parts)}")
    outcomes = [parts[name](arguments.seeds) for name in arguments.parts or parts]
    sys.exit(0 if all(outcomes) else 1)
