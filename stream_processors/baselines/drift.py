"""When a drift alert is raised, and when it resolves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

from pydantic import BaseModel, ConfigDict, Field

from aer.schemas.monitoring import RunSummary, Severity
from aer.stream_processors.baselines.cusum import Streak
from aer.stream_processors.baselines.detector import Detector, DetectorState
from aer.stream_processors.baselines.measures import Reading, read
from aer.stream_processors.baselines.releases import LABELS, LabelHistory
from aer.stream_processors.baselines.repeats import Repeats

_NOISE = 4.0  # scores up to this are everyday chance, and add nothing to another family's evidence
_SUPPORT = 0.5  # families are not independent, so all but the strongest count for less
_FEWEST_RUNS = 5
_RECOVERING = 1.5
_RECOVERED = 6.0
_PATIENCE = 3  # in spans of settle_runs: how long an alert waits for behaviour that keeps changing


class DriftSettings(BaseModel):
    """The [drift] table of aer.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    enabled: bool = True
    severity: Severity = "warning"
    baseline_runs: int = Field(default=100, ge=50, le=2_000)
    threshold: float = Field(default=14, ge=8, le=100)
    tolerance: float = Field(default=1.4, ge=1, le=10)
    settle_runs: int = Field(default=300, ge=100, le=100_000)


class OpenAlert(BaseModel):
    """A firing alert. `sign` is the key of the indicator that raised it, and `recovery` the evidence of its return."""

    model_config = ConfigDict(defer_build=True)

    sign: str
    candidate: DetectorState
    runs: int = 0
    held_runs: int = 0
    recovery: float = 0


class DriftState(BaseModel):
    model_config = ConfigDict(defer_build=True)

    learned: DetectorState = Field(default_factory=DetectorState)
    episode: OpenAlert | None = None
    trails: dict[str, LabelHistory] = {}
    repeats: Repeats = Field(default_factory=Repeats)


@dataclass(frozen=True)
class DriftChange:
    run: RunSummary
    resolved: bool
    message: str


def observe_drift(
    state: DriftState, runs: Sequence[RunSummary], settings: DriftSettings
) -> tuple[DriftState, list[DriftChange]]:
    """Tests one agent's ended runs for drift, in order. The changes alternate between raised and resolved."""
    if runs and state.episode and not settings.enabled:
        return DriftState(), [DriftChange(runs[0], True, "Drift detection was switched off.")]
    if not runs or not settings.enabled:
        return state, []
    watch = _Watch(state, settings)
    changes = [change for run in runs if (change := watch.observe(run))]
    return watch.state(), changes


class _Watch:
    """Raises and resolves one agent's drift alert, on a copy of the state.

    While an alert is open the baseline stands still, and a candidate is learned.
    """

    def __init__(self, state: DriftState, settings: DriftSettings) -> None:
        self.settings = settings
        self.trails = {field: replace(state.trails.get(field) or LabelHistory()) for field in LABELS}
        self.repeats = replace(state.repeats)
        self.usual = self._detector(state.learned)
        self.episode = state.episode and state.episode.model_copy()
        self.candidate = self._detector(self.episode.candidate if self.episode else DetectorState())

    def state(self) -> DriftState:
        if self.episode:
            self.episode.candidate = self.candidate.state()
        return DriftState(learned=self.usual.state(), episode=self.episode, trails=self.trails, repeats=self.repeats)

    def observe(self, run: RunSummary) -> DriftChange | None:
        for field, trail in self.trails.items():
            trail.add(getattr(run, field))
        if self.repeats.add(run):
            return None
        reading = read(run)
        self.usual.test(reading)
        if self.episode:
            resolution = self._returned(self.episode, reading) or self._settled(self.episode, reading)
            if resolution is None:
                return None
            self.episode = None
            return DriftChange(run, True, resolution)
        findings = self._convincing(self.usual)
        if not findings:
            self.usual.learn(reading)
            return None
        # These runs may already be of the new kind.
        self.usual.forget_latest()
        self.candidate = self._detector(DetectorState())
        self.episode = OpenAlert(sign=findings[0].indicator.key, candidate=DetectorState())
        return DriftChange(run, False, f"{_what_moved(findings)} {self._what_changed(findings[0].runs)}")

    def _convincing(self, detector: Detector) -> list[Streak]:
        findings = detector.findings(above=_NOISE)
        if not findings or findings[0].yeses < _FEWEST_RUNS * detector.inflation:
            return []
        evidence = findings[0].score + _SUPPORT * sum(finding.score - _NOISE for finding in findings[1:])
        return findings if evidence >= self.settings.threshold else []

    def _returned(self, episode: OpenAlert, reading: Reading) -> str | None:
        """Tests for a return to the baseline, with a CUSUM the other way.

        It gains only at shares too low to raise the alert, so the two cannot take turns.
        """
        episode.runs += 1
        if answer := self.usual.answer(episode.sign, reading):
            indicator, yes = answer
            usual = min(max(indicator.usual, 0.001), indicator.normal)
            gain = log(usual / indicator.moved) if yes else log((1 - usual) / (1 - indicator.moved))
            episode.recovery = min(max(episode.recovery + gain / self.usual.inflation, 0), 2 * _RECOVERED)
        if episode.recovery < _RECOVERED or self.usual.findings(above=_NOISE):
            return None
        return f"Behaviour is back at its baseline, {episode.runs:,} runs after the alert."

    def _settled(self, episode: OpenAlert, reading: Reading) -> str | None:
        self.candidate.test(reading)
        patient = episode.runs < _PATIENCE * self.settings.settle_runs
        if patient and self._convincing(self.candidate):
            self.candidate, episode.held_runs = self._detector(DetectorState()), 0
        self.candidate.learn(reading)
        episode.held_runs += 1
        if episode.held_runs < self.settings.settle_runs or not self.candidate.has_baseline:
            return None
        if patient and episode.recovery > _RECOVERING:
            return None
        self.usual = self.candidate
        self.usual.forget_streaks()
        return f"Behaviour has not gone back. The last {episode.held_runs:,} runs are now the baseline."

    def _what_changed(self, streak_runs: int) -> str:
        # A weak change can go on for a while before the streak that proves it begins.
        within = round((2 * streak_runs + 100) / (1 - self.repeats.share))
        changes = [text for field, name in LABELS.items() if (text := self.trails[field].change(name, within))]
        if not changes:
            return "None of version, model or prompt changed at that time, so look at its inputs, tools and provider."
        return f"The {'; the '.join(changes)}. Compare runs from before and after, and roll back if they got worse."

    def _detector(self, state: DetectorState) -> Detector:
        settings = self.settings
        return Detector(
            state, baseline_runs=settings.baseline_runs, tolerance=settings.tolerance, ceiling=settings.threshold
        )


def _what_moved(findings: Sequence[Streak]) -> str:
    shares = (
        f"runs with {test.phrase} went from {test.usual:.0%} to {yeses / runs:.0%} ({yeses} of the last {runs})"
        for test, _, runs, yeses in findings[:3]
    )
    return f"Behaviour has drifted: {'; '.join(shares)}."
