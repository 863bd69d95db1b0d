"""From pairs of texts to a `PreferenceModel`, and to scores of pairs that it was not trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from aer.evaluation.evaluators.accuracy import Scores, clusters
from aer.evaluation.evaluators.learned.encoder import Encoder
from aer.evaluation.evaluators.learned.features import Features, features_of
from aer.evaluation.evaluators.learned.fitting import fit, folds
from aer.evaluation.evaluators.learned.model import PreferenceModel
from aer.evaluation.preferences.pairs import SHARE_OF_A, Pair
from aer.schemas.errors import BadInput

FOLDS = 5
MOST_PAIRS = 50_000
Sights = Mapping[tuple[str, str], Features]
"""By task and output."""


def check_trainable(pairs: Sequence[Pair]) -> None:
    if len(pairs) > MOST_PAIRS:
        raise BadInput(f"{len(pairs):,} pairs are over the limit of {MOST_PAIRS:,}; train on a sample of them")
    if not any(pair.winner != "tie" and pair.a != pair.b for pair in pairs):
        raise BadInput(
            "there is nothing to learn: each pair is a tie, or has one text on both sides. Add pairs with a winner."
        )


def extract_features(pairs: Sequence[Pair], encoder: Encoder | None) -> Sights:
    """Computes each output's features. It is the slow part, done once for all folds, and reads no label."""
    texts = list(dict.fromkeys(text for pair in pairs for text in (pair.task, pair.a, pair.b)))
    vectors = dict(zip(texts, encoder.vectors(texts) if encoder else [np.zeros(0)] * len(texts), strict=True))
    return {
        (task, output): features_of(task, output, vectors[task], vectors[output]) for task, output in _outputs(pairs)
    }


def train(pairs: Sequence[Pair], sights: Sights) -> PreferenceModel:
    """Trains the model on pairs.

    Pairs and their sides are first put in one order, so that not even rounding depends on the order given.
    """
    outputs = _outputs(pairs)
    position = {output: at for at, output in enumerate(outputs)}
    rows = []
    for pair, task in zip(pairs, clusters(pairs), strict=True):
        a, b, won = position[pair.task, pair.a], position[pair.task, pair.b], SHARE_OF_A[pair.winner or "tie"]
        rows.append((a, b, won, task) if a < b else (b, a, 1 - won if a > b else 0.5, task))
    return fit([sights[output] for output in outputs], *map(np.array, zip(*sorted(rows), strict=True)))


def scored(model: PreferenceModel, pairs: Sequence[Pair], sights: Sights) -> list[Scores]:
    return [(model.score(sights[pair.task, pair.a]), model.score(sights[pair.task, pair.b])) for pair in pairs]


def cross_validated(pairs: Sequence[Pair], sights: Sights, seed: int = 0) -> list[Scores] | None:
    """Each pair's scores, by a model that was tuned and fitted without its task. None if all are of one task."""
    fold = folds(clusters(pairs), FOLDS, seed).tolist()
    if not max(fold):
        return None
    models = {
        held: train([pair for pair, at in zip(pairs, fold, strict=True) if at != held], sights) for held in set(fold)
    }
    return [scored(models[at], [pair], sights)[0] for pair, at in zip(pairs, fold, strict=True)]


def _outputs(pairs: Sequence[Pair]) -> list[tuple[str, str]]:
    return sorted({(pair.task, output) for pair in pairs for output in (pair.a, pair.b)})
