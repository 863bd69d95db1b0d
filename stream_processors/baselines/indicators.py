"""Turns a baseline into yes/no questions about a run, each with the share of yeses that is still normal."""

from collections.abc import Iterator
from functools import lru_cache
from math import asin, atan2, pi, sin, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aer.stream_processors.baselines.histograms import Histograms
from aer.stream_processors.baselines.measures import MEASURES, Reading
from aer.stream_processors.baselines.scales import level_at

TOOL = "tool "
RARE_TOOL = "rare tool"
_QUANTILES = (0.01, 0.15, 0.5, 0.85, 0.99)
_FEWEST_RUNS = 30
_UNSEEN_YESES = 2  # a short baseline can miss a tail that holds a few runs in a hundred
_WATCHED_TOOLS = 24
_RARE_ONE_IN = 300
_ALWAYS_POSSIBLE = 0.005  # nothing is taken to be rarer, even if the baseline never saw it
# These are angles, asin(sqrt(share)), on which scale sampling error is the same for every share.
_SMALLEST_MOVE = 0.15
_FIRST_GUESS = 0.3
_LARGEST_MOVE = 0.4
_LEAST_NORMAL = asin(sqrt(_ALWAYS_POSSIBLE))


class Indicator(NamedTuple):
    """One yes/no question about a run.

    Says yes to a run whose subject is at `level` or above or, if not at_least, to one below it.

    An indicator above level 1 is about an amount, and passes over runs that recorded none.

    usual is the baseline's share of yeses. The test is between a share of `normal` and one from `moved` to
    `most`, which it takes to be `guess` until it has seen some runs.
    """

    key: str
    subject: str
    level: int
    at_least: bool
    family: str
    usual: float
    normal: float
    moved: float
    guess: float
    most: float

    @classmethod
    def of(
        cls, subject: str, level: int, at_least: bool, family: str, usual: float, normal_angle: float
    ) -> "Indicator":
        key = f"{subject}{'+' if at_least else '-'}{level}"
        shares = [_share(normal_angle + move) for move in (0, _SMALLEST_MOVE, _FIRST_GUESS, _LARGEST_MOVE)]
        return cls(key, subject, level, at_least, family, usual, *shares)

    @property
    def phrase(self) -> str:
        if self.subject == RARE_TOOL:
            return "a call to a new or rarely used tool"
        if self.subject.startswith(TOOL):
            return f"{'a' if self.at_least else 'no'} call to {self.subject.removeprefix(TOOL)}"
        return MEASURES[self.subject].phrase(self.level, self.at_least)


class Indicators:
    """All the indicators of one baseline. The arrays have an item for each of `all`."""

    def __init__(self, baseline: Histograms, tolerance: float) -> None:
        self._tolerance = tolerance
        self.inflation = baseline.likeness.inflation()
        self._rare = baseline.runs // _RARE_ONE_IN
        self._familiar = {tool for tool, count in baseline.tools.items() if count > self._rare}
        self._tools = [tool for tool, _ in baseline.commonest_tools()[:_WATCHED_TOOLS]]
        indicators = (*self._of_measures(baseline), *self._of_tools(baseline))
        self.all = [indicator for indicator in indicators if indicator.moved - indicator.normal > _ALWAYS_POSSIBLE]
        self.places = {indicator.key: place for place, indicator in enumerate(self.all)}
        subjects = [*MEASURES, *(TOOL + tool for tool in self._tools), RARE_TOOL]
        self._subjects = np.array([subjects.index(indicator.subject) for indicator in self.all], dtype=np.intp)
        self._levels = np.array([indicator.level for indicator in self.all], dtype=np.uint8)
        self._asked_from = (self._levels > 1).astype(np.uint8)
        self._at_least = np.array([indicator.at_least for indicator in self.all], dtype=np.bool_)
        self.normal, self.moved, self.guess, self.most = (
            np.array([getattr(indicator, name) for indicator in self.all])
            for name in ("normal", "moved", "guess", "most")
        )

    def answers(self, reading: Reading) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which indicators ask about the run, and which say no to it."""
        used = reading.tools
        levels = bytes((*reading.levels, *map(used.__contains__, self._tools), not used <= self._familiar))
        found = np.frombuffer(levels, np.uint8)[self._subjects]
        return found >= self._asked_from, (found >= self._levels) != self._at_least

    def _of_measures(self, baseline: Histograms) -> Iterator[Indicator]:
        for name, histogram in baseline.levels.items():
            measure = MEASURES[name]
            recorded = {level: count for level, count in histogram.items() if level}
            runs, all_runs = sum(recorded.values()), sum(histogram.values())
            if measure.optional:
                yield from self._both_ways(name, 1, measure.family, runs, all_runs)
            if runs < _FEWEST_RUNS * self.inflation:
                continue
            levels = [level_at(recorded, quantile * runs) for quantile in _QUANTILES]
            for cut in sorted({levels[0], *(level + 1 for level in levels)}):
                if 1 < cut <= len(measure.scale):
                    above = sum([count for level, count in recorded.items() if level >= cut])
                    yield from self._both_ways(name, cut, measure.family, above, runs)

    def _of_tools(self, baseline: Histograms) -> Iterator[Indicator]:
        runs = baseline.runs
        for tool in self._tools:
            count = baseline.tools[tool]
            yield Indicator.of(
                TOOL + tool, 1, True, "tools", count / runs, self._normal(count + baseline.undercount, runs)
            )
            yield Indicator.of(TOOL + tool, 1, False, "tools", 1 - count / runs, self._normal(runs - count, runs))
        # Good-Turing: tools seen up to n times will be used as often as those seen up to n + 1 times were.
        seldom = self._rare + round(self.inflation)
        uses = baseline.dropped_uses + sum(count for count in baseline.tools.values() if count <= seldom)
        yield Indicator.of(RARE_TOOL, 1, True, "tools", min(uses / runs, 1), self._normal(uses, runs))

    def _both_ways(self, name: str, cut: int, family: str, above: int, runs: int) -> Iterator[Indicator]:
        for at_least, yeses in ((True, above), (False, runs - above)):
            yield Indicator.of(name, cut, at_least, family, yeses / runs, self._normal(yeses, runs))

    def _normal(self, yeses: float, runs: float) -> float:
        """The baseline's share as an angle, with its odds multiplied by the tolerance, plus one standard error."""
        yeses, runs = yeses / self.inflation, runs / self.inflation
        angle = atan2(sqrt((yeses + _UNSEEN_YESES) * self._tolerance), sqrt(max(runs - yeses, 0))) + 0.5 / sqrt(runs)
        return max(angle, _LEAST_NORMAL)


def indicators_of(baseline: Histograms, tolerance: float) -> Indicators:
    """A baseline's indicators. They are cached, since a state is parsed again for each batch and seldom changes."""
    return _indicators_of(baseline.model_dump_json(), tolerance)


@lru_cache(maxsize=128)
def _indicators_of(baseline: str, tolerance: float) -> Indicators:
    return Indicators(Histograms.model_validate_json(baseline), tolerance)


def _share(angle: float) -> float:
    return sin(angle) ** 2 if angle < pi / 2 - _LEAST_NORMAL else 1 - _ALWAYS_POSSIBLE
