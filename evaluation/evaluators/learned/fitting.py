"""Fits a `PreferenceModel` to pairs, choosing the strength of each block of features by cross-validation among them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from aer.evaluation.evaluators.learned.features import OF_TASK, Array, Features
from aer.evaluation.evaluators.learned.model import PreferenceModel, nearness, standardised, word_weight

Numbers = NDArray[np.int64]

# A strength is the standard deviation of the prior on a block's weights. These are where the search starts.
_STRENGTHS = {"length": 0.3, "surface": 0.3, "curve": 1.5, "meaning": 1.0, "words": 0.05, "keywords": 0.02}
_STEP, _MOST_STEPS = 3.0, 4
_WORTH_A_STEP = 1.0  # in held-out log likelihood; less is as likely noise
_INNER_FOLDS = 4
_MOST_TUNING_PAIRS = 3_000
_LANDMARKS = 300
_MOST_WORDS = 20_000
_LEAST_SPREAD = 0.02
_TELLING = 2.5  # standard errors by which a keyword must favour winners or losers


@dataclass(frozen=True)
class _Differences:
    """A row for each pair: a's features less b's. `won` is 1, 0, or a half for a tie."""

    dense: Array
    words: sparse.csr_array
    won: Array
    tasks: Numbers

    def only(self, wanted: NDArray[np.bool_]) -> "_Differences":
        return _Differences(self.dense[wanted], self.words[wanted], self.won[wanted], self.tasks[wanted])


class _Fit:
    """Fits weights by penalised maximum likelihood. Each fit starts from the one before."""

    def __init__(self, rows: _Differences, blocks: Sequence[str]) -> None:
        self._rows, self._blocks = rows, blocks
        self._words_across = rows.words.T.tocsr()
        self._weights = np.zeros(len(blocks) + rows.words.shape[1])
        self._prior = np.ones_like(self._weights)
        # An even prior over thousands of words is slow to believe in one, so those that stand out get a wider one.
        votes = sparse.csr_array((rows.won - 0.5, (rows.tasks, np.arange(len(rows.won))))) @ rows.words
        self._telling = np.maximum(0, votes.sum(0) ** 2 / (votes.power(2).sum(0) + 1e-9) - _TELLING**2)

    def weights(self, strengths: Mapping[str, float]) -> Array:
        of_words = np.hypot(strengths["words"], strengths["keywords"] * self._telling)
        prior = np.concatenate([[strengths[block] for block in self._blocks], of_words])
        rows, bend = self._rows, np.zeros(len(self._rows.won))

        def back(errors: Array) -> Array:
            pulled: Array = prior * np.concatenate([errors @ rows.dense, self._words_across @ errors])
            return pulled

        def loss(scaled: Array) -> tuple[float, Array]:
            margins = _margins(rows, prior * scaled)
            chances = expit(margins)
            bend[:] = chances * (1 - chances)
            return _surprise(margins, rows.won) + float(scaled @ scaled) / 2, back(chances - rows.won) + scaled

        def curvature(_: Array, direction: Array) -> Array:
            return back(bend * _margins(rows, prior * direction)) + direction

        start = self._weights / np.maximum(prior, self._prior)
        found = minimize(loss, start, jac=True, hessp=curvature, method="trust-ncg", options={"gtol": 0.05})
        self._weights, self._prior = prior * found.x, prior
        return self._weights


def folds(tasks: Sequence[int] | Numbers, count: int, seed: int) -> Numbers:
    """The fold of each pair. A task's pairs are all in one."""
    distinct, positions = np.unique(tasks, return_inverse=True)
    return (np.random.RandomState(seed).permutation(len(distinct)) % count)[positions]


def fit(outputs: Sequence[Features], a: Numbers, b: Numbers, won: Array, tasks: Numbers) -> PreferenceModel:
    """Fits the model to pairs. `a` and `b` are positions in `outputs`, all of which are trained on."""
    if len(set(tasks.tolist())) < _INNER_FOLDS:  # too few to hold out, so each pair stands for one
        tasks = np.arange(len(won))
    surface = np.array([output.surface for output in outputs])
    centre, spread = surface.mean(0), np.maximum(surface.std(0), _LEAST_SPREAD)
    standard = standardised(surface, centre, spread)
    landmarks = standard[np.random.RandomState(0).permutation(len(outputs))[:_LANDMARKS]].round(4)
    values, vectors = np.linalg.eigh(nearness(landmarks, landmarks))
    whitening = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])  # Nystrom's approximation of the kernel
    parts = {
        "length": standard[:, :1],
        "surface": standard[:, 1:-OF_TASK],
        "curve": nearness(standard, landmarks) @ whitening,
        "meaning": np.array([output.meaning for output in outputs]),
    }
    blocks = [block for block, part in parts.items() for _ in range(part.shape[1])]
    dense = np.hstack(list(parts.values()))
    vocabulary, words = _words(outputs, a, b, tasks)
    rows = _Differences(dense[a] - dense[b], words[a] - words[b], won, tasks)
    strengths = _tuned(rows, blocks)
    weights = _Fit(rows, blocks).weights(strengths)
    *of_parts, of_words = np.split(weights, np.cumsum([part.shape[1] for part in parts.values()]))
    length, linear, curve, meaning = of_parts
    linear = np.concatenate([length, linear, np.zeros(OF_TASK)])
    by_word = dict(zip(vocabulary.tolist(), of_words.tolist(), strict=True))
    model = PreferenceModel(centre, spread, landmarks, linear, whitening @ curve, meaning, by_word, strengths=strengths)
    return replace(model, typical=float(np.mean(dense @ weights[: len(blocks)] + words @ of_words)))


def _words(outputs: Sequence[Features], a: Numbers, b: Numbers, tasks: Numbers) -> tuple[Numbers, sparse.csr_array]:
    """The words that occur under more than one task, and which outputs have them."""
    task_of = np.zeros(len(outputs), np.int64)
    task_of[a] = task_of[b] = tasks
    holders = np.repeat(np.arange(len(outputs)), [len(output.words) for output in outputs])
    words = np.concatenate([output.words for output in outputs])
    distinct, counts = np.unique(np.unique(task_of[holders] << 32 | words) & (2**32 - 1), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(_MOST_WORDS, int((counts > 1).sum()))]
    vocabulary = np.sort(distinct[commonest])
    kept = np.isin(words, vocabulary)
    weights = np.array([word_weight(output) for output in outputs])[holders[kept]]
    cells = (holders[kept], np.searchsorted(vocabulary, words[kept]))
    return vocabulary, sparse.csr_array((weights, cells), shape=(len(outputs), len(vocabulary)))


def _tuned(rows: _Differences, blocks: Sequence[str]) -> dict[str, float]:
    """Chooses each block's penalty.

    Takes whichever one step up or down most improves the likelihood of held-out tasks, until none does.
    """
    if len(rows.won) > _MOST_TUNING_PAIRS:
        rows = rows.only(np.random.RandomState(0).permutation(len(rows.won)) < _MOST_TUNING_PAIRS)
    fold = folds(rows.tasks, _INNER_FOLDS, 0)
    if fold.max() < _INNER_FOLDS - 1:
        return dict(_STRENGTHS)
    splits = [(_Fit(rows.only(fold != at), blocks), rows.only(fold == at)) for at in range(_INNER_FOLDS)]
    tried: dict[tuple[int, ...], float] = {}

    def strengths(steps: tuple[int, ...]) -> dict[str, float]:
        return {block: first * _STEP**step for (block, first), step in zip(_STRENGTHS.items(), steps, strict=True)}

    def surprise(steps: tuple[int, ...]) -> float:
        if steps not in tried:
            tried[steps] = sum(_surprise(_margins(out, f.weights(strengths(steps))), out.won) for f, out in splits)
        return tried[steps]

    def better(best: tuple[int, ...], moves: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        move = min((move for move in moves if max(map(abs, move)) <= _MOST_STEPS), key=surprise)
        return move if surprise(move) < surprise(best) - _WORTH_A_STEP else best

    # A preference for one thing is hard to reach a step at a time, so each block is first tried nearly alone.
    places = range(len(_STRENGTHS))
    alone = (tuple(step if at == one else -2 for at in places) for one in places for step in (1, 3))
    best = better((0,) * len(places), alone)
    while True:
        moved = better(best, ((*best[:at], best[at] + by, *best[at + 1 :]) for at in places for by in (-1, 1, 2)))
        if moved == best:
            return strengths(best)
        best = moved


def _margins(rows: _Differences, weights: Array) -> Array:
    width = rows.dense.shape[1]
    margins: Array = rows.dense @ weights[:width] + rows.words @ weights[width:]
    return margins


def _surprise(margins: Array, won: Array) -> float:
    return float(np.sum(np.logaddexp(0, margins) - won * margins))
