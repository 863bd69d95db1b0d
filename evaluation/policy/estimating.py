"""What other policies would have earned on the logged runs, by self-normalised importance sampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from aer.analytics.stats.intervals import Estimate
from aer.evaluation.policy.log import Episode
from aer.evaluation.policy.reinforce import Design, Floats
from aer.evaluation.policy.versions import Definition, Version

FOLDS = 5
LEAST_EFFECTIVE = 30
_MOST_UNOFFERED = 0.01


class Valued(NamedTuple):
    """What a policy would have earned.

    `gain` is over the logged policy, on the same runs. `doubt` is why the log cannot support the estimate.
    """

    value: Estimate
    gain: Estimate
    effective_runs: float
    doubt: str | None


class Estimator:
    """Values policies, each given as the probability of every option at every logged choice."""

    def __init__(self, definition: Definition, episodes: Sequence[Episode]) -> None:
        self._definition, self._episodes = definition, episodes
        self._design = Design(definition, episodes)
        self._picks = [pick for episode in episodes for pick in episode.picks]
        self._values = np.array([episode.returns(definition.costs)[0] for episode in episodes])
        self._unoffered = np.array(
            [[name not in (pick.offered or (name,)) for name in definition.options] for pick in self._picks]
        )

    def logged(self) -> Valued:
        return Valued(plain_mean(self._values), Estimate(), len(self._values), None)

    def always(self, option: str) -> Valued:
        return self._valued(np.array([name == option for name in self._definition.options], float))

    def uniform(self) -> Valued:
        return self._valued(np.full(count := len(self._definition.options), 1 / count))

    def learned(self, version: Version | None = None) -> tuple[Valued, Valued]:
        """Values the learned policy, frozen and exploring. No run is valued by weights that were learned from it.

        Runs that came after `version` are valued by that version, and the others by a fit to the other folds.
        """
        design, (count, explore) = self._design, (len(self._definition.options), self._definition.explore)
        later = np.array([version is not None and episode.time > version.until for episode in self._episodes])
        later, scores = later[design.run], np.zeros((len(design.run), count))
        # Shuffled, since the runs' order may have a period. The seed keeps an estimate the same when asked again.
        folds = (np.random.default_rng(0).permutation(len(self._episodes)) % FOLDS)[design.run]
        for fold in range(FOLDS):
            if (held := ~later & (folds == fold)).any():
                scores[held] = design.x[held] @ design.fit(~later & ~held)
        if version is not None:
            for at in np.flatnonzero(later):
                scores[at] = version.scores(self._picks[at].context, self._definition.options)
        exploring = (1 - explore) * softmax(scores, axis=1) + explore / count
        # A run's luck enters twice, in its own value and in the other folds' fits, which can double the variance.
        widening = float(np.sqrt(1 + np.mean(~later)))
        return self._valued(np.eye(count)[scores.argmax(axis=1)], widening), self._valued(exploring, widening)

    def _valued(self, chances: Floats, widening: float = 1) -> Valued:
        design, values = self._design, self._values
        chances = np.broadcast_to(chances, self._unoffered.shape)
        with np.errstate(divide="ignore"):
            ratios = np.log(chances[np.arange(len(chances)), design.option] / design.logged)
        logs = np.bincount(design.run, ratios)
        if not np.isfinite(logs.max()):
            return Valued(Estimate(), Estimate(), 0.0, "no logged run chose as it would")
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        effective, value = float(1 / (weights @ weights)), _mean(values, weights, widening)
        gained = float(weights @ values - values.mean())
        influence = weights * (values - weights @ values) - (values - values.mean()) / len(values)
        doubt = None
        if effective < LEAST_EFFECTIVE:
            doubt = f"under {LEAST_EFFECTIVE} effective runs"
        elif (unoffered := (chances * self._unoffered).sum(axis=1).mean()) > _MOST_UNOFFERED:
            doubt = f"{unoffered:.0%} of its picks had no chance in the log"
        elif logs.max() < 20 and np.exp(logs).mean() < 0.5:  # it is 1 on average where the log covers the policy
            doubt = "much of what it would do was never tried"
        return Valued(value, _interval(gained, widening * influence, values, weights), effective, doubt)


def plain_mean(values: Floats) -> Estimate:
    return _mean(values, np.full(len(values), 1 / len(values)), 1)


def _mean(values: Floats, weights: Floats, widening: float) -> Estimate:
    mean = float(weights @ values)
    return _interval(mean, widening * weights * (values - mean), values, weights)


def _interval(centre: float, influence: Floats, values: Floats, weights: Floats) -> Estimate:
    """An interval by the delta method, with two imagined runs of typical weight at the log's lowest and highest values.

    Without them, a few heavy runs that happen to agree would give an interval of no width.
    """
    typical = float(weights @ weights)
    if typical > 0.5 or not np.ptp(values):
        return Estimate(centre)
    extremes = typical * (np.array([values.min(), values.max()]) - weights @ values)
    reach = float(stdtrit(1 / typical - 1, 0.975) * np.sqrt(influence @ influence + extremes @ extremes))
    return Estimate(centre, centre - reach, centre + reach)
