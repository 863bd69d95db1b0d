"""REINFORCE with a baseline, fitted to a log of runs whose choices other versions made.

The gradient is the sum over choices of weight * (return - baseline) * grad log p(option), where the weight is the
ratio of the choice's probability now to its probability when it was made.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.special import softmax

from aer.evaluation.policy.features import STAGES, cuts_of, features
from aer.evaluation.policy.log import Episode
from aer.evaluation.policy.versions import Definition, Version

Floats = NDArray[np.float64]
_MAX_FEATURES = 10_000
_LEAST_SEEN = 5
_STEPS = 120
_RATE = 0.1
_NEIGHBOURS = 2  # a product of ratios over a whole long run would leave almost no run with any weight
_EVIDENCE = 2.0  # standard errors of its gradient that a feature needs before it has a weight
_SHRINKAGE = 0.5
_ENTROPY = 0.15
_BASELINE_RIDGE = 30.0


class Design:
    """Episodes as arrays with a row for each choice. It uses no rewards, so fits to parts of a log can share it."""

    def __init__(self, definition: Definition, episodes: Sequence[Episode]) -> None:
        self.definition = definition
        picks = [pick for episode in episodes for pick in episode.picks]
        self.cuts = cuts_of(pick.context for pick in picks)
        rows = [features(definition.name, pick.context, self.cuts) for pick in picks]
        seen = Counter(feature for row in rows for feature in row if feature >= STAGES)
        self.features = [
            *range(STAGES),
            *(feature for feature, n in seen.most_common(_MAX_FEATURES) if n >= _LEAST_SEEN),
        ]
        column = {feature: at for at, feature in enumerate(self.features)}
        kept = [[feature for feature in row if feature in column] for row in rows]
        values = np.fromiter((row[feature] for row, some in zip(rows, kept, strict=True) for feature in some), float)
        columns = np.fromiter((column[feature] for some in kept for feature in some), np.int32)
        self.x = sparse.csr_array((values, columns, np.cumsum([0, *map(len, kept)])), (len(rows), len(column)))
        self.run = np.repeat(np.arange(len(episodes)), [len(episode.picks) for episode in episodes])
        self.option = np.array([definition.options.index(pick.option) for pick in picks])
        self.logged = np.array([pick.probability for pick in picks])
        self.returns = np.array([value for episode in episodes for value in episode.returns(definition.costs)])

    def fit(self, rows: NDArray[np.bool_]) -> Floats:
        """Fits weights by feature and option to the choices in `rows`. The same rows always give the same weights."""
        options, explore = len(self.definition.options), self.definition.explore
        weights = np.zeros((len(self.features), options))
        x = self.x[rows]
        option, logged, run, returns = self.option[rows], self.logged[rows], self.run[rows], self.returns[rows]
        if not len(returns) or not np.ptp(returns):
            return weights
        returns = (returns - returns.mean()) / returns.std()
        surprise = returns - x @ lsqr(x, returns, damp=_BASELINE_RIDGE**0.5, iter_lim=30)[0]
        at = np.arange(len(run))
        start = np.maximum(np.searchsorted(run, run), at - _NEIGHBOURS)
        end = np.minimum(np.searchsorted(run, run, "right"), at + _NEIGHBOURS + 1)
        across, squares = x.T, x.multiply(x).T
        momentum, size = np.zeros_like(weights), np.zeros((len(weights), 1))
        for step in range(1, _STEPS + 1):
            learned = softmax(x @ weights, axis=1)
            own = (1 - explore) * learned[at, option]
            chance = own + explore / options
            ratios = np.concatenate([[0], np.cumsum(np.log(chance / logged))])
            importance = np.exp(np.minimum(ratios[end] - ratios[start], np.log(len(at)) / 2 + 1))
            # The regression predicts the logged policies' return, so it is moved to this policy's level.
            advantage = surprise - importance @ surprise / importance.sum()
            pull = -learned
            pull[at, option] += 1
            pull *= (importance * advantage * own / chance)[:, None]
            # An entropy bonus that fades keeps the first lucky option from shutting out the rest.
            logs = np.log(learned + 1e-12)
            spread = learned * ((learned * logs).sum(axis=1, keepdims=True) - logs)
            gradient = across @ (pull + _ENTROPY * (1 - step / _STEPS) * spread) - _SHRINKAGE * weights
            if step % 4 == 1:  # it changes slowly
                noise = np.sqrt(squares @ pull**2)
                noise[:STAGES] = 0
            # Adam, and then the lasso's soft threshold.
            momentum += 0.3 * (gradient - momentum)
            size += 0.1 * ((gradient**2 + noise**2).max(axis=1, keepdims=True) - size)
            stride = _RATE * min(1.0, 2.1 - 2 * step / _STEPS) / (np.sqrt(size / (1 - 0.9**step)) + _SHRINKAGE)
            weights += stride * momentum
            weights = np.sign(weights) * np.maximum(np.abs(weights) - stride * _EVIDENCE * noise, 0)
        return weights

    def version(self) -> Version:
        weights = self.fit(np.ones(len(self.run), bool)).round(5)
        kept = {feature: row.tolist() for feature, row in zip(self.features, weights, strict=True) if row.any()}
        return Version(definition=self.definition, cuts=self.cuts, weights=kept, runs=int(self.run[-1]) + 1)
