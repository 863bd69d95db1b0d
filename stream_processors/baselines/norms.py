"""How large an agent's runs usually are, and whether one run is far beyond that."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from aer.schemas.monitoring import RunSummary, Severity
from aer.stream_processors.baselines.scales import COUNTS, DOLLARS, Scale, level_at, level_of, written

_MEMORY_RUNS = 1_000
_SET_ASIDE = 0.02


class NormSettings(BaseModel):
    """The [norms] table of aer.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    enabled: bool = True
    severity: Severity = "warning"
    baseline_runs: int = Field(default=30, ge=10, le=_MEMORY_RUNS // 4)
    factor: float = Field(default=3, ge=1.5, le=1_000)


class Norms(BaseModel):
    """Histograms of an agent's run sizes.

    For each size, the number of runs at each level. Counts are halved now and then, so that old runs fade.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    levels: dict[str, dict[int, int]] = {}

    def copied(self) -> Self:
        return self.model_copy(update={"levels": {name: counts.copy() for name, counts in self.levels.items()}})

    def learn(self, run: RunSummary) -> None:
        """Adds a run's sizes, in place. A size of zero is passed over: it was not measured, or the run never began."""
        levels = self.levels
        for name, size in _SIZES.items():
            histogram = levels.setdefault(name, {})
            if value := size.read(run):
                level = level_of(size.scale, value)
                histogram[level] = histogram.get(level, 0) + 1
                if sum(histogram.values()) >= _MEMORY_RUNS:
                    levels[name] = {level: count // 2 for level, count in histogram.items() if count > 1}


class _Size(NamedTuple):
    """One way of measuring how large a run is. No run under `floor` is worth an alert, however small the others are."""

    read: Callable[[RunSummary], float | None]
    scale: Scale
    floor: float
    verb: str
    unit: str


def _tokens(run: RunSummary) -> int:
    return (run.tokens_input or 0) + (run.tokens_output or 0)


_SIZES = {
    "steps": _Size(attrgetter("steps"), COUNTS, 8, "taken", " steps"),
    "tokens": _Size(_tokens, COUNTS, 5_000, "used", " tokens"),
    "cost": _Size(attrgetter("cost"), DOLLARS, 0.02, "cost", ""),
}


def learn_norms(norms: Norms, runs: Sequence[RunSummary]) -> Norms:
    """Adds ended runs to the norms."""
    learned = norms.copied()
    for run in runs:
        learned.learn(run)
    return learned


def beyond_norm(norms: Norms, run: RunSummary, settings: NormSettings) -> str | None:
    """Says how a run is far beyond its agent's norm, or None if it is not.

    The run may still be going: sizes only grow, so one that is beyond the norm now will be when it ends.
    """
    if not settings.enabled:
        return None
    for name, size in _SIZES.items():
        value, histogram = size.read(run) or 0, norms.levels.get(name, {})
        if value < size.floor or (runs := sum(histogram.values())) < settings.baseline_runs:
            continue
        # The largest few are set aside, so that one runaway does not hide the next.
        usual_runs = runs - max(1, int(_SET_ASIDE * runs))
        level = level_at(histogram, usual_runs - 1)
        if level < len(size.scale) and value >= settings.factor * (bound := size.scale[level]):
            return (
                f"This run has {size.verb} {written(size.scale, value)}{size.unit}, while {100 * usual_runs // runs}% "
                f"of this agent's recent runs stayed under {written(size.scale, bound)}; "
                "check what it is doing, and stop it if it is stuck."
            )
    return None
