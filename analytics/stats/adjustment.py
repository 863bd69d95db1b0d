"""Whether runs with a pattern are wrong more often than like runs without it, from sums that ClickHouse has made.

The model is linear: wrong = stratum + arm + effect * pattern. The queries take out strata (tasks, as a rule) by
centring within them. Arms (models and agents) are few, so they are taken out here, by projection.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincc, ndtr

from aer.analytics.stats.intervals import Estimate, Z

Matrix = NDArray[np.float64]

LEAST_INFORMATION = 2.0  # about as much as four pairs of like runs, one of each pair with the pattern
_ECHO = 0.25  # a finding accounts for a pattern if it explains this much of its excess


class Sums(NamedTuple):
    """The sums from which one pattern is tested.

    `score` is the sum of the residuals of a pattern's runs, and `spread` its own sum of squares within strata.
    `variance` and `third` are the score's moments when outcomes are shuffled within strata. `clustered` is its variance
    as judged by how tasks disagree, or 0.
    """

    score: float
    spread: float
    variance: float
    third: float
    clustered: float


class Effect(NamedTuple):
    """A pattern's association with wrong verdicts, among like runs.

    `excess` counts wrong runs beyond those expected; `information` is the spread that the arms do not explain.
    """

    excess: float
    information: float
    variance: float
    skew: float

    @property
    def z(self) -> float:
        return self.excess / math.sqrt(self.variance) if self.variance else 0.0

    @property
    def estimate(self) -> Estimate:
        reach = Z * math.sqrt(self.variance)
        return Estimate(*((self.excess + by) / self.information for by in (0, -reach, reach))).within(-1, 1)

    @property
    def p(self) -> float:
        """The p-value: twice the chance of so large an excess.

        It uses a gamma tail, since a normal one is far too thin for a rare pattern and rare errors.
        """
        if self.excess <= 0.5 or not self.variance:
            return 1.0
        z = (self.excess - 0.5) / math.sqrt(self.variance)
        if self.skew < 0.01:
            return 2 * float(ndtr(-z))
        shape = 4 / self.skew**2
        return min(1.0, 2 * float(gammaincc(shape, shape + z * math.sqrt(shape))))


class Arms:
    """A least-squares fit of the arms.

    It is made from products within strata: of the arms' indicators with each other, and with being wrong.
    """

    def __init__(self, with_arms: Sequence[Sequence[float]], with_wrong: Sequence[float]) -> None:
        values, vectors = np.linalg.eigh(np.array(with_arms, dtype=float))
        known = values > 1e-6
        self._whitening: Matrix = vectors[:, known] / np.sqrt(values[known])
        self.rank = int(known.sum())
        self.effects: list[float] = (self._whitening @ (np.array(with_wrong) @ self._whitening)).tolist()

    def explained(self, products: Sequence[Sequence[float]]) -> Matrix:
        """Given some patterns' products with the arms, the part of their products with each other due to the arms."""
        whitened: Matrix = np.array(products, dtype=float) @ self._whitening
        return whitened @ whitened.T


def effect_of(sums: Sums, explained: float, inflation: float) -> Effect | None:
    """A pattern's effect, with strata and arms held fixed.

    None if the pattern hardly varies among like runs. `inflation` makes up for the arms' degrees of freedom.
    """
    information = sums.spread - explained
    if information < LEAST_INFORMATION:
        return None
    variance = max(sums.variance, sums.clustered) * inflation * information / sums.spread
    if variance < 1e-9:
        return Effect(0.0, information, 0.0, 0.0)
    return Effect(sums.score, information, variance, sums.third / sums.variance**1.5 if sums.variance > 1e-9 else 0.0)


def q_values(ps: Sequence[float]) -> list[float]:
    """Benjamini and Hochberg's q-values for these p-values."""
    qs, least = [1.0] * len(ps), 1.0
    for rank, at in reversed(list(enumerate(sorted(range(len(ps)), key=ps.__getitem__), 1))):
        qs[at] = least = min(least, ps[at] * len(ps) / rank)
    return qs


def distinct_causes(effects: Sequence[Effect], products: Matrix, allowance: float) -> dict[int, list[int]]:
    """Picks the strongest pattern, then the strongest with those picked held fixed, and so on. Of equals, the first.

    `products` are the patterns' with each other, strata and arms taken out. The k-th pick may have a p of k times
    `allowance`: this is Benjamini and Hochberg's rule again, now that one cause's echoes no longer count as many.
    Gives each pick the patterns that it accounts for.
    """
    left, excesses = products.copy(), np.array([effect.excess for effect in effects], dtype=float)
    path: list[tuple[int, float]] = []
    standing = dict(enumerate(effects))
    while standing:
        best = max(standing, key=lambda at: round(standing[at].z, 6))
        path.append((best, standing.pop(best).p))
        slopes = left[:, best] / left[best, best]
        excesses -= slopes * excesses[best]
        left -= np.outer(slopes, left[best])
        for at in list(standing):
            whole, information = effects[at], float(left[at, at])
            if information < LEAST_INFORMATION:
                del standing[at]
            else:
                variance = whole.variance * information / whole.information
                standing[at] = Effect(float(excesses[at]), information, variance, whole.skew)
    count = max((rank for rank, (_, p) in enumerate(path, 1) if p <= rank * allowance), default=1)
    picked: dict[int, list[int]] = {at: [] for at, _ in path[:count]}
    for at, effect in enumerate(effects):
        due_to = {pick: products[at, pick] * effects[pick].excess / products[pick, pick] for pick in picked}
        if at not in picked and max(due_to.values()) >= _ECHO * effect.excess:
            picked[max(due_to, key=due_to.__getitem__)].append(at)
    return picked
