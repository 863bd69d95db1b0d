"""Finds a fall in one evaluator's scores of one agent. It goes by rank, so the scores may be on any scale."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from math import exp, inf, log, sqrt
from statistics import fmean

from pydantic import BaseModel, ConfigDict, Field

from aer.schemas.fields import SECOND
from aer.schemas.monitoring import Alert, RunSummary
from aer.stream_processors.baselines.drift import DriftChange, DriftSettings
from aer.stream_processors.baselines.releases import LABELS, LabelHistory
from aer.stream_processors.baselines.repeats import Repeats

_TILTS = (0.5, 1.2)  # the falls that the two tests are best at, in standard deviations of rank
_THRESHOLD_SHARE = 0.65  # the test of behaviour asks hundreds of questions, and this asks two
_MOST_FROM_ONE_RUN = 2.0
_FARTHEST = 2.5  # or one rare failure in the baseline would make the tests blind to all the others
_LEAST_SPREAD = 0.05  # for a baseline whose scores are all but equal
_BLOCK = 50
_LONGEST_WAIT = 200
_BASELINE_SCORES = 500
_SUSPICIOUS = 4.0
_NEARLY_USUAL = 0.2
_RECOVERED = 8.0
_STALE = 3_600 * SECOND


class Quality(BaseModel):
    """The saved state of the test on one evaluator's scores.

    Scores wait in `recent`, so that a fall is not learned before it can be found. streaks has each test's evidence, and
    the scores since it left zero. fallen counts scores while an alert is open.
    """

    model_config = ConfigDict(defer_build=True)

    evaluator: str = ""
    name: str = ""
    version: str = ""
    heard_at: int = 0
    newest: int = 0
    baseline: tuple[float, ...] = ()
    recent: tuple[float, ...] = ()
    streaks: tuple[tuple[float, int], ...] = ()
    fallen: int | None = None
    recovery: float = 0
    firing: Alert | None = None
    trails: dict[str, LabelHistory] = {}
    repeats: Repeats = Field(default_factory=Repeats)


class _Ranks:
    def __init__(self, baseline: Sequence[float]) -> None:
        self._sorted = sorted(baseline)
        self._spread = max(sqrt(fmean(self._below_middle(score) ** 2 for score in baseline)), _LEAST_SPREAD)
        # One more at the bottom, since a baseline may have missed a rare failure.
        falls = [*map(self.fall, baseline), self.fall(-inf)]
        self._unit = sqrt(fmean(fall**2 for fall in falls))
        self._costs = [log(fmean(exp(tilt * fall) for fall in falls)) for tilt in _TILTS]

    def fall(self, score: float) -> float:
        """How far below the baseline's middle a score ranks, in standard deviations."""
        return min(self._below_middle(score) / self._spread, _FARTHEST)

    def gains(self, score: float, tolerance: float) -> list[float]:
        """Log likelihood ratios, against a baseline lowered by the tolerance and by its sampling error."""
        beyond = self.fall(score) - self._unit * (log(tolerance) / 4 + 1 / sqrt(len(self._sorted)))
        return [min(tilt * beyond - cost, _MOST_FROM_ONE_RUN) for tilt, cost in zip(_TILTS, self._costs, strict=True)]

    def _below_middle(self, score: float) -> float:
        return 0.5 - (bisect_left(self._sorted, score) + bisect_right(self._sorted, score)) / (2 * len(self._sorted))


class QualityWatch:
    """Raises and resolves the alert for one evaluator's scores. It works on a copy of the state."""

    def __init__(self, state: Quality, settings: DriftSettings) -> None:
        trails = {field: replace(state.trails.get(field) or LabelHistory()) for field in LABELS}
        self.state = state.model_copy(update={"trails": trails, "repeats": replace(state.repeats)})
        self._settings = settings
        self._ranks: _Ranks | None = None

    def observe(self, run: RunSummary, score: float, heard_at: int) -> DriftChange | None:
        """Tests new scores for a fall. The changes alternate between raised and resolved."""
        state, ended = self.state, min(run.time or heard_at, heard_at)
        state.heard_at, state.newest = max(state.heard_at, heard_at), max(state.newest, ended)
        if ended < state.newest - _STALE:  # as when a wider sample goes over the past week again
            return None
        for field, trail in state.trails.items():
            trail.add(getattr(run, field))
        if state.repeats.add(run):
            return None
        state.recent = (*state.recent, score)[-_BASELINE_SCORES:]
        if not state.baseline:
            if len(state.recent) >= min(self._settings.baseline_runs // 2, _BASELINE_SCORES):
                self._learn(len(state.recent))
            return None
        self._ranks = self._ranks or _Ranks(state.baseline)
        if state.fallen is None:
            message = self._test(self._ranks.gains(score, self._settings.tolerance))
            return DriftChange(run, False, message) if message else None
        state.fallen += 1
        if message := self._ending(self._ranks.fall(score), state.fallen):
            state.fallen, state.recovery, state.recent = None, 0, ()
            return DriftChange(run, True, message)
        return None

    def _test(self, gains: Sequence[float]) -> str | None:
        state = self.state
        streaks = zip(state.streaks or [(0.0, 0)] * len(gains), gains, strict=True)
        state.streaks = tuple((sum_ + gain, n + 1) if sum_ + gain > 0 else (0.0, 0) for (sum_, n), gain in streaks)
        evidence, runs = max(state.streaks)
        if evidence < _THRESHOLD_SHARE * self._settings.threshold:
            if len(state.recent) >= (2 * _BLOCK if evidence < _SUSPICIOUS else _LONGEST_WAIT):
                self._learn(_BLOCK)
            return None
        lately = state.recent[-runs:]
        state.fallen, state.recent, state.streaks = 0, (), ()
        whose = state.evaluator if state.name == state.evaluator else f"{state.name} by {state.evaluator}"
        version = f" (version {state.version})" if state.version else ""
        return (
            f"Quality has fallen: the mean score of {whose}{version} went from {_mean(state.baseline):.3g} to"
            f" {_mean(lately):.3g} over the last {len(lately)} scored runs. {self._what_changed(runs)}"
        )

    def _ending(self, fall: float, runs: int) -> str | None:
        state = self.state
        state.recovery = max(0.0, state.recovery + _NEARLY_USUAL - max(fall, -1.0))
        if state.recovery >= _RECOVERED:
            return f"Quality is back at its baseline, {runs:,} scored runs after the alert."
        if runs < self._settings.settle_runs:
            return None
        state.baseline = ()
        self._learn(len(state.recent))
        return f"Quality has not come back. The last {len(state.baseline):,} scores are now the baseline."

    def _learn(self, count: int) -> None:
        state, self._ranks = self.state, None
        state.baseline = (*state.baseline, *state.recent[:count])[-_BASELINE_SCORES:]
        state.recent = state.recent[count:]

    def _what_changed(self, runs: int) -> str:
        within = round((2 * runs + 100) / (1 - self.state.repeats.share))
        found = [text for field, name in LABELS.items() if (text := self.state.trails[field].change(name, within))]
        if not found:
            return "None of version, model or prompt changed at that time, so read the runs with the lowest scores."
        changes = "; the ".join(found).replace(" runs ago", " scored runs ago")
        return f"The {changes}. Compare runs from before and after, and roll back if they got worse."


def _mean(scores: Sequence[float]) -> float:
    return sum(score / len(scores) for score in scores)  # fmean raises if the sum overflows
