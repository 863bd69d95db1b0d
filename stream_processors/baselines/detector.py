"""One baseline: learning it from runs, and testing new runs against it."""

from pydantic import BaseModel, ConfigDict

from aer.stream_processors.baselines.autocorrelation import LAGS, Autocorrelation, sketch
from aer.stream_processors.baselines.cusum import Cusums, Streak
from aer.stream_processors.baselines.histograms import Histograms
from aer.stream_processors.baselines.indicators import Indicator, indicators_of
from aer.stream_processors.baselines.measures import Reading

_SHORTEST_WAIT = 50
_LONGEST_WAIT = 200
_MEMORY_RUNS = 4_000


class DetectorState(BaseModel):
    """A detector's saved state.

    Runs wait in `newest`, then in `waiting`, so that a change is not learned before it can be found. streaks holds each
    test whose score is above zero: the score, and the runs and yeses since it left zero. sketches are those of the
    latest runs learned, latest first, in hexadecimal.
    """

    model_config = ConfigDict(defer_build=True)

    baseline: Histograms | None = None
    waiting: Histograms | None = None
    newest: Histograms | None = None
    streaks: dict[str, tuple[float, int, int]] = {}
    sketches: tuple[str, ...] = ()


class Detector:
    """Learns a baseline and tests runs against it. It works on a copy of the state that it is given."""

    def __init__(self, state: DetectorState, *, baseline_runs: int, tolerance: float, ceiling: float) -> None:
        self._state = state.model_copy(update={"newest": state.newest and state.newest.copied()})
        self._baseline_runs, self._tolerance, self._ceiling = baseline_runs, tolerance, ceiling
        indicators = indicators_of(state.baseline, tolerance) if state.baseline else None
        self._streaks = Cusums(indicators, state.streaks, ceiling) if indicators else None
        self._unlearned: list[Reading] = []  # runs join `newest` in lots, which costs a third as much
        self._lot = 0.0

    @property
    def inflation(self) -> float:
        """How many runs are worth one independent run."""
        return self._streaks.indicators.inflation if self._streaks else 1

    @property
    def has_baseline(self) -> bool:
        return self._streaks is not None

    def state(self) -> DetectorState:
        self._take_in()
        self._state.streaks = self._streaks.saved() if self._streaks else {}
        return self._state

    def learn(self, reading: Reading) -> None:
        state = self._state
        if not self._unlearned:
            self._lot = self._runs_to_wait() - (state.newest.runs if state.newest else 0)
        self._unlearned.append(reading)
        if len(self._unlearned) < self._lot:
            return
        self._take_in()
        if state.baseline is not None:
            if state.waiting:
                self._rebase(state.baseline.merged(state.waiting))
            state.waiting, state.newest = state.newest, None
        # A hint of correlation is enough to go on learning, because a short baseline cannot prove it.
        elif (first := state.newest) and first.runs >= self._baseline_runs * first.likeness.inflation(
            standard_errors=1
        ):
            state.newest = None
            self._rebase(first)

    def forget_latest(self) -> None:
        """Drops the runs that have not yet joined the baseline."""
        self._state.waiting = self._state.newest = None
        self._state.sketches, self._unlearned = (), []

    def forget_streaks(self) -> None:
        self._streaks = self._streaks and Cusums(self._streaks.indicators, {}, self._ceiling)

    def test(self, reading: Reading) -> None:
        if self._streaks:
            self._streaks.add(reading)

    def findings(self, above: float) -> list[Streak]:
        """The strongest test of each family and direction, if its score is above the given one; strongest first."""
        found = self._streaks.above(above) if self._streaks else []
        if len(found) < 2:
            return found
        by_family: dict[tuple[str, bool], Streak] = {}
        for finding in sorted(found, key=lambda finding: -finding.score):
            by_family.setdefault((finding.indicator.family, finding.indicator.at_least), finding)
        return list(by_family.values())

    def answer(self, key: str, reading: Reading) -> tuple[Indicator, bool] | None:
        if self._streaks is None or (place := (indicators := self._streaks.indicators).places.get(key)) is None:
            return None
        _, no = indicators.answers(reading)
        return indicators.all[place], not no[place]

    def _runs_to_wait(self) -> float:
        if (baseline := self._state.baseline) is None:
            return self._baseline_runs
        inflation = self.inflation
        return min(max(baseline.runs // 8, _SHORTEST_WAIT * inflation), _LONGEST_WAIT * inflation)

    def _take_in(self) -> None:
        state, readings, self._unlearned = self._state, self._unlearned, []
        if readings:
            sketches = [*map(sketch, reversed(readings)), *(int(text, 16) for text in state.sketches)]
            state.newest = state.newest or Histograms()
            state.newest.add(readings, Autocorrelation.of(sketches, len(readings)))
            state.sketches = tuple(f"{bits:x}" for bits in sketches[:LAGS])

    def _rebase(self, baseline: Histograms) -> None:
        state, streaks = self._state, self._streaks.saved() if self._streaks else {}
        state.baseline = baseline.halved() if baseline.runs > _MEMORY_RUNS * self.inflation else baseline
        self._streaks = Cusums(indicators_of(state.baseline, self._tolerance), streaks, self._ceiling)
