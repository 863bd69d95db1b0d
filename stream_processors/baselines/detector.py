"""One baseline, and a bank of CUSUM tests of new runs against it."""

from math import log
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from aer.stream_processors.baselines.likeness import LAGS, sketch
from aer.stream_processors.baselines.measures import Reading
from aer.stream_processors.baselines.profile import Profile
from aer.stream_processors.baselines.signs import Sign, signs_of

_SHORTEST_WAIT = 50
_LONGEST_WAIT = 200
_MEMORY_RUNS = 4_000
_GUESS_WEIGHT = 8
_FADE = 0.02  # for each run that a test passes over, so that no score stays up for ever
_MOST_FROM_ONE_RUN = 3.0


class Finding(NamedTuple):
    sign: Sign
    score: float
    runs: int
    yeses: int


class Learned(BaseModel):
    """Runs wait in `newest`, then in `waiting`, so that a change is not learned before it can be found.

    streaks holds each test whose score is above zero: the score, and the runs and yeses since it left zero.
    sketches are those of the latest runs learned, latest first, in hexadecimal.
    """

    model_config = ConfigDict(defer_build=True)

    baseline: Profile | None = None
    waiting: Profile | None = None
    newest: Profile | None = None
    streaks: dict[str, tuple[float, int, int]] = {}
    sketches: tuple[str, ...] = ()

    def copied(self) -> Self:
        """Only `newest` is ever changed in place."""
        return self.model_copy(update={"newest": self.newest and self.newest.copied()})


class Detector:
    """Works on the state that it is given, in place."""

    def __init__(self, state: Learned, *, baseline_runs: int, tolerance: float, ceiling: float) -> None:
        self.state = state
        self._baseline_runs, self._tolerance, self._ceiling = baseline_runs, tolerance, ceiling
        self._signs = signs_of(state.baseline, tolerance) if state.baseline else None
        self._sketches = [int(text, 16) for text in state.sketches]

    @property
    def inflation(self) -> float:
        """How many runs are worth one independent run."""
        return self._signs.inflation if self._signs else 1

    def learn(self, reading: Reading) -> None:
        state = self.state
        newest = state.newest = state.newest or Profile()
        bits = sketch(reading)
        newest.add(reading, [(bits ^ earlier).bit_count() for earlier in self._sketches])
        self._sketches = [bits, *self._sketches[: LAGS - 1]]
        state.sketches = (f"{bits:x}", *state.sketches[: LAGS - 1])
        if state.baseline is None:
            # A hint of correlation is enough to go on learning, because a short baseline cannot prove it.
            if newest.runs >= self._baseline_runs * newest.likeness.inflation(standard_errors=1):
                state.newest = None
                self._rebase(newest)
        elif newest.runs >= min(
            max(state.baseline.runs // 8, _SHORTEST_WAIT * self.inflation), _LONGEST_WAIT * self.inflation
        ):
            if state.waiting:
                self._rebase(state.baseline.merged(state.waiting))
            state.waiting, state.newest = newest, None

    def forget_latest(self) -> None:
        """Drops the runs that have not yet joined the baseline."""
        self.state.waiting = self.state.newest = None
        self.state.sketches, self._sketches = (), []

    def test(self, reading: Reading) -> None:
        """Each score is a log likelihood ratio, against a share estimated from the streak before this run.

        This loop is most of the cost of a run, which is why it compares where it could call min and max.
        """
        if self._signs is None:
            return
        level_of, streak_of, ceiling = self._signs.levels(reading).get, self.state.streaks.get, self._ceiling
        weight, guess_runs = 1 / self.inflation, _GUESS_WEIGHT * self.inflation
        fade = weight * _FADE
        streaks = {}
        for subject, rows in self._signs.rows.items():
            found = level_of(subject, 0)
            for key, level, at_least, shares in rows:
                streak = streak_of(key)
                if not found and level > 1:
                    if streak and streak[0] > fade:
                        streaks[key] = (streak[0] - fade, streak[1], streak[2])
                    continue
                yes = (found >= level) is at_least
                if streak is None:
                    if yes:
                        gain = shares[4]
                        streaks[key] = (weight * (gain if gain < _MOST_FROM_ONE_RUN else _MOST_FROM_ONE_RUN), 1, 1)
                    continue
                score, runs, yeses = streak
                normal, moved, guess, most, _ = shares
                share = (yeses + guess_runs * guess) / (runs + guess_runs)
                if share < moved:
                    share = moved
                elif share > most:
                    share = most
                if yes:
                    gain = log(share / normal)
                    score += weight * (gain if gain < _MOST_FROM_ONE_RUN else _MOST_FROM_ONE_RUN)
                    streaks[key] = (score if score < ceiling else ceiling, runs + 1, yeses + 1)
                elif (score := score + weight * log((1.0 - share) / (1.0 - normal))) > 0.0:
                    streaks[key] = (score, runs + 1, yeses)
        self.state.streaks = streaks

    def findings(self, above: float) -> list[Finding]:
        """The strongest test of each family and direction, if its score is above the given one; strongest first."""
        signs = self._signs.by_key if self._signs else {}
        found = [Finding(signs[key], *s) for key, s in self.state.streaks.items() if s[0] > above and key in signs]
        if len(found) < 2:
            return found
        by_family: dict[tuple[str, bool], Finding] = {}
        for finding in sorted(found, key=lambda finding: -finding.score):
            by_family.setdefault((finding.sign.family, finding.sign.at_least), finding)
        return list(by_family.values())

    def answer(self, key: str, reading: Reading) -> tuple[Sign, bool] | None:
        if self._signs is None or (sign := self._signs.by_key.get(key)) is None:
            return None
        return sign, (self._signs.levels(reading).get(sign.subject, 0) >= sign.level) is sign.at_least

    def _rebase(self, baseline: Profile) -> None:
        self.state.baseline = baseline.halved() if baseline.runs > _MEMORY_RUNS * self.inflation else baseline
        self._signs = signs_of(self.state.baseline, self._tolerance)
