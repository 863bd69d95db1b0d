"""A CUSUM test for each sign of a baseline. There are over a hundred, so each run moves them all as arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aer.stream_processors.baselines.measures import Reading
from aer.stream_processors.baselines.signs import Sign, Signs

_GUESS_WEIGHT = 8
_FADE = 0.02  # for each run that a test passes over, so that no score stays up for ever
_MOST_FROM_ONE_RUN = 3.0


class Finding(NamedTuple):
    sign: Sign
    score: float
    runs: int
    yeses: int


class Cusums:
    """The CUSUM tests of one baseline. A test's streak is its score, and the runs and yeses since that left zero."""

    def __init__(self, signs: Signs, saved: Mapping[str, tuple[float, int, int]], ceiling: float) -> None:
        self.signs, self._ceiling = signs, ceiling
        self._streaks = np.zeros((3, len(signs.all)))
        for place, sign in enumerate(signs.all):
            if sign.key in saved:
                self._streaks[:, place] = saved[sign.key]
        self._scores, self._runs, self._yeses = self._streaks
        self._guess_runs = _GUESS_WEIGHT * signs.inflation
        self._guess_yeses = self._guess_runs * signs.guess

    def add(self, reading: Reading) -> None:
        """Updates every test with one run.

        Each score is a log likelihood ratio, against a share estimated from the streak before this run.
        """
        signs, scores = self.signs, self._scores
        asked, no = signs.answers(reading)
        share = (self._yeses + self._guess_yeses) / (self._runs + self._guess_runs)
        share = np.minimum(np.maximum(share, signs.moved), signs.most)
        gains = np.minimum(np.log((no - share) / (no - signs.normal)), _MOST_FROM_ONE_RUN)
        np.minimum(scores + np.where(asked, gains, -_FADE) / signs.inflation, self._ceiling, out=scores)
        self._runs += asked
        self._yeses += asked > no
        self._streaks *= scores > 0

    def above(self, score: float) -> list[Finding]:
        (places,) = (self._scores > score).nonzero()
        if not len(places):
            return []
        found = zip(places.tolist(), *self._streaks[:, places].tolist(), strict=True)
        return [Finding(self.signs.all[place], score, int(runs), int(yeses)) for place, score, runs, yeses in found]

    def saved(self) -> dict[str, tuple[float, int, int]]:
        return {sign.key: (score, runs, yeses) for sign, score, runs, yeses in self.above(0)}
