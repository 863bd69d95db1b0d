"""A Bradley-Terry model of what people prefer, as it is saved and as it scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aer.evaluation.evaluators.learned.encoder import Encoder, Identity, reopen
from aer.evaluation.evaluators.learned.features import FEATURES, Array, Features, features_of
from aer.evaluation.scoring import Attempt
from aer.schemas.errors import BadInput

_FULL_WEIGHT_WORDS = 200
_SURE = 10
_ARRAYS = ("centre", "spread", "landmarks", "surface", "curve", "meaning")


@dataclass(frozen=True)
class PreferenceModel:
    """Scores an output by how much people would prefer it.

    Its worth is a sum: of its surface features, its nearness to landmarks among them, its vector and its words.
    `centre` and `spread` standardise the surface features. `typical` is the mean worth of the outputs trained on.
    """

    centre: Array
    spread: Array
    landmarks: Array
    surface: Array
    curve: Array
    meaning: Array
    words: Mapping[int, float]
    typical: float = 0.0
    strengths: Mapping[str, float] = field(default_factory=dict)

    def worth(self, output: Features) -> float:
        standard = standardised(output.surface, self.centre, self.spread)
        words = math.fsum(self.words.get(word, 0.0) for word in output.words.tolist()) * word_weight(output)
        curve = nearness(standard[None], self.landmarks)[0] @ self.curve
        return float(standard @ self.surface + curve + output.meaning @ self.meaning + words - self.typical)

    def score(self, output: Features) -> float:
        """The chance that it is preferred to a typical output of the training pairs."""
        worth = self.worth(output)
        if abs(worth) > _SURE:  # or rounding would make the very best equal
            worth = math.copysign(_SURE + math.log1p(abs(worth) - _SURE), worth)
        return 1 / (1 + math.exp(-worth))

    def content(self, encoder: Encoder | None) -> dict[str, Any]:
        return {
            "features": FEATURES,
            "encoder": encoder.identity._asdict() if encoder else None,
            "strengths": dict(self.strengths),
            "typical": self.typical,
            **{name: getattr(self, name).tolist() for name in _ARRAYS},
            "words": sorted(self.words.items()),
        }


@dataclass(frozen=True)
class Learned:
    model: PreferenceModel
    encoder: Encoder | None
    name: str = "learned"

    def __call__(self, attempt: Attempt) -> float:
        texts = (attempt.task, attempt.output)
        return self.model.score(
            features_of(*texts, *(self.encoder.vector(t) if self.encoder else np.zeros(0) for t in texts))
        )


def load(content: Mapping[str, Any], encoder: str | None = None) -> Learned:
    if content["features"] != FEATURES:
        raise BadInput("this evaluator was trained by a later release of aer; upgrade aer, or train it again")
    if encoder and (encoder == "none") != (content["encoder"] is None):
        used = f"the encoder {content['encoder']['name']}" if content["encoder"] else "no encoder"
        raise BadInput(f"this evaluator was trained with {used}; leave out --encoder")
    arrays: dict[str, Any] = {name: np.array(content[name], dtype=float) for name in _ARRAYS}
    words = {int(word): float(weight) for word, weight in content["words"]}
    model = PreferenceModel(**arrays, words=words, typical=float(content["typical"]), strengths=content["strengths"])
    learned = Learned(model, reopen(Identity(**content["encoder"]), encoder) if content["encoder"] else None)
    with np.errstate(all="ignore"):
        if not math.isfinite(learned(Attempt("A task", "An output")) + sum(words.values())):
            raise ValueError("a weight is not a number")
    return learned


def standardised(surface: Array, centre: Array, spread: Array) -> Array:
    """Centres and scales the surface features.

    An extreme value is drawn in, so that it cannot outweigh all else, and keeps its order.
    """
    return 3 * np.arcsinh((surface - centre) / spread / 3)


def nearness(points: Array, landmarks: Array) -> Array:
    """A Gaussian kernel. It lets a feature count differently at different values, and for different tasks."""
    squares = (points**2).sum(1)[:, None] + (landmarks**2).sum(1) - 2 * points @ landmarks.T
    near: Array = np.exp(-0.5 * squares / points.shape[1])
    return near


def word_weight(output: Features) -> float:
    """The weight of each of a text's words, which keeps the sum over a very long text from drowning the rest."""
    return math.sqrt(_FULL_WEIGHT_WORDS / max(_FULL_WEIGHT_WORDS, len(output.words)))
