"""A CUSUM test for each indicator of a baseline. There are over a hundred, so each run moves them all as arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aer.stream_processors.baselines.indicators import Indicator, Indicators
from aer.stream_processors.baselines.measures import Reading

_GUESS_WEIGHT = 8
_FADE = 0.02  # for each run that a test passes over, so that no score stays up for ever
_MOST_FROM_ONE_RUN = 3.0


class Streak(NamedTuple):
    indicator: Indicator
    score: float
    runs: int
    yeses: int


class Cusums:
    """The CUSUM tests of one baseline. A test's streak is its score, and the runs and yeses since that left zero."""

    def __init__(self, indicators: Indicators, saved: Mapping[str, tuple[float, int, int]], ceiling: float) -> None:
        self.indicators, self._ceiling = indicators, ceiling
        self._streaks = np.zeros((3, len(indicators.all)))
        for place, indicator in enumerate(indicators.all):
            if indicator.key in saved:
                self._streaks[:, place] = saved[indicator.key]
        self._scores, self._runs, self._yeses = self._streaks
        self._guess_runs = _GUESS_WEIGHT * indicators.inflation
        self._guess_yeses = self._guess_runs * indicators.guess

    def add(self, reading: Reading) -> None:
        """Updates every test with one run.

        Each score is a log likelihood ratio, against a share estimated from the streak before this run.
        """
        indicators, scores = self.indicators, self._scores
        asked, no = indicators.answers(reading)
        share = (self._yeses + self._guess_yeses) / (self._runs + self._guess_runs)
        share = np.minimum(np.maximum(share, indicators.moved), indicators.most)
        gains = np.minimum(np.log((no - share) / (no - indicators.normal)), _MOST_FROM_ONE_RUN)
        np.minimum(scores + np.where(asked, gains, -_FADE) / indicators.inflation, self._ceiling, out=scores)
        self._runs += asked
        self._yeses += asked > no
        self._streaks *= scores > 0

    def above(self, score: float) -> list[Streak]:
        (places,) = (self._scores > score).nonzero()
        if not len(places):
            return []
        found = zip(places.tolist(), *self._streaks[:, places].tolist(), strict=True)
        return [Streak(self.indicators.all[place], score, int(runs), int(yeses)) for place, score, runs, yeses in found]

    def saved(self) -> dict[str, tuple[float, int, int]]:
        return {indicator.key: (score, runs, yeses) for indicator, score, runs, yeses in self.above(0)}
