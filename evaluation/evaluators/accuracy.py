"""How often a scorer agrees with people's preferences."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from scipy.special import stdtrit

from aer.analytics.stats.intervals import Estimate, Z, wilson
from aer.evaluation.models.chat import ModelUnusable
from aer.evaluation.parallel import in_order
from aer.evaluation.preferences.pairs import Pair
from aer.evaluation.scoring import Attempt, Scorer, ScorerError, name_of, scores_of
from aer.producers.values import describe

Scores = tuple[float | None, float | None]
"""Of a pair's a and b. None where the scorer does not apply."""

BASELINE = "longer answer"
_DECIDED = ("a", "b")
_TRIES = 10


def one_score(scorer: Scorer, attempt: Attempt) -> float | None:
    scores = scores_of(scorer, attempt)
    if len(scores) > 1:
        raise ScorerError(f"{name_of(scorer)} gave {len(scores)} scores, and an evaluator must give one")
    return next((score.value for score in scores.values()), None)


def score_pairs(scorer: Scorer, pairs: Sequence[Pair], threads: int = 1) -> tuple[list[Scores], list[str]]:
    """Scores both outputs of each pair.

    The scorer sees one output at a time, and each only once. One that it fails on has no score, and an error. The
    scorer's own error is raised if its model is unusable, or if it fails on all of the first ten outputs.
    """
    asked = list(dict.fromkeys((pair.task, output) for pair in pairs for output in (pair.a, pair.b)))
    scores, errors = dict[tuple[str, str], float | None](), list[str]()

    def scored(texts: tuple[str, str]) -> float | Exception | None:
        try:
            return one_score(scorer, Attempt(*texts))
        except Exception as error:
            return error

    for texts, score in zip(asked, in_order(scored, asked, threads), strict=True):
        if isinstance(score, Exception):
            errors.append(describe(score))
            if isinstance(score, ModelUnusable) or len(errors) == len(scores) + 1 == min(_TRIES, len(asked)):
                raise score
        scores[texts] = None if isinstance(score, Exception) else score
    return [(scores[pair.task, pair.a], scores[pair.task, pair.b]) for pair in pairs], errors


def lengths(pairs: Sequence[Pair]) -> list[Scores]:
    """Scores each output by its length, as a baseline."""
    return [(len(pair.a), len(pair.b)) for pair in pairs]


def credits(pairs: Sequence[Pair], scores: Sequence[Scores]) -> list[float]:
    """The credit for each pair that has a winner: 1 or 0, or a half where the scores are equal or missing."""
    return [
        0.5 if a is None or b is None or a == b else float((a > b) == (pair.winner == "a"))
        for pair, (a, b) in zip(pairs, scores, strict=True)
        if pair.winner in _DECIDED
    ]


def clusters(pairs: Sequence[Pair]) -> list[int]:
    """A number for each pair, shared by all that a task or a group connects. It does not depend on their order."""
    leader: dict[tuple[str, str], tuple[str, str]] = {}

    def root(key: tuple[str, str]) -> tuple[str, str]:
        while (above := leader.setdefault(key, key)) != key:
            leader[key], key = leader[above], above
        return key

    tasks = [("task", task_key(pair.task)) for pair in pairs]
    for pair, task in zip(pairs, tasks, strict=True):
        if pair.group:
            first, second = sorted((root(task), root(("group", pair.group))))
            leader[second] = first
    roots = [root(task) for task in tasks]
    numbers = {key: number for number, key in enumerate(sorted(set(roots)))}
    return [numbers[key] for key in roots]


def task_key(task: str) -> str:
    """A task's text, folded so that tasks which differ only in case or spacing are one."""
    return " ".join(task.casefold().split())


def task_marks(pairs: Sequence[Pair]) -> list[set[str]]:
    """Digests of each pair's task and group. A saved evaluator keeps them, to know later what it was trained on."""
    keys = ([f"task {task_key(pair.task)}", *[f"group {pair.group}"] * bool(pair.group)] for pair in pairs)
    return [{hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12] for key in both} for both in keys]


def accuracy(pairs: Sequence[Pair], credit: Sequence[float]) -> Estimate:
    """The mean of `credits`, with Wilson's interval at the sample size that the pairs are worth, given their tasks."""
    mean, variance, tasks = _clustered(pairs, credit)
    if tasks < 2:
        return Estimate(mean if tasks else None)
    worth = min(len(credit), mean * (1 - mean) / variance) if variance > 1e-12 else tasks
    n = max(1, round(worth * (Z / float(stdtrit(tasks - 1, 0.975))) ** 2))
    return wilson(mean * n, n)._replace(value=mean)


def gain(pairs: Sequence[Pair], credit: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """One scorer's accuracy less another's on the same pairs, with a paired interval clustered by task."""
    mean, variance, tasks = _clustered(pairs, [ours - theirs for ours, theirs in zip(credit, baseline, strict=True)])
    if tasks < 2:
        return Estimate(mean if tasks else None)
    if variance <= 1e-12:
        unseen = 1 - 0.025 ** (1 / tasks)  # this share of tasks could be otherwise, with none of them in the sample
        return Estimate(mean, mean - unseen * (1 + mean), mean + unseen * (1 - mean))
    reach = float(stdtrit(tasks - 1, 0.975)) * math.sqrt(variance)
    return Estimate(mean, mean - reach, mean + reach).within(-1, 1)


def measure(name: str, pairs: Sequence[Pair], scores: Sequence[Scores]) -> list[dict[str, Any]]:
    """Rows of accuracy for the scorer, and then for the baseline."""
    ours, longer = credits(pairs, scores), credits(pairs, lengths(pairs))
    tasks = _clustered(pairs, ours)[2]

    def row(called: str, credit: Sequence[float], gained: Estimate) -> dict[str, Any]:
        return {
            "evaluator": called,
            **accuracy(pairs, credit).named("accuracy"),
            "baseline": accuracy(pairs, longer).value,
            **gained.named("gain"),
            "pairs": len(credit),
            "tasks": tasks,
            "ties": len(pairs) - len(credit),
            "equal_scores": credit.count(0.5),
        }

    return [row(name, ours, gain(pairs, ours, longer)), row(BASELINE, longer, Estimate())]


def _clustered(pairs: Sequence[Pair], values: Sequence[float]) -> tuple[float, float, int]:
    """The mean, its cluster-robust variance, and the number of clusters."""
    decided: Iterable[int] = (at for at, pair in zip(clusters(pairs), pairs, strict=True) if pair.winner in _DECIDED)
    mean = math.fsum(values) / max(1, len(values))
    residuals: dict[int, float] = defaultdict(float)
    for cluster, value in zip(decided, values, strict=True):
        residuals[cluster] += value - mean
    if (tasks := len(residuals)) < 2:
        return mean, 0.0, tasks
    return mean, tasks / (tasks - 1) * math.fsum(part**2 for part in residuals.values()) / len(values) ** 2, tasks
