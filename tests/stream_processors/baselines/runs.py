"""Run summaries and streams of them, for tests that need no real data."""

from random import Random

from aer.schemas.monitoring import RunSummary
from aer.stream_processors.baselines import DriftSettings, DriftState, observe_drift
from benchmarks.drift import simulated


def run(**fields):
    return RunSummary(run_id="run", investigation_id="case", agent="agent", **fields)


def usual(count, seed=0, **changed):
    """Runs of the simulated agent. A change is a value, or a function of the run."""
    return [
        summary.model_copy(update={name: new(summary) if callable(new) else new for name, new in changed.items()})
        for summary in simulated(Random(seed), count)
    ]


def numbered(runs):
    return [summary.model_copy(update={"time": at}) for at, summary in enumerate(runs, 1)]


def changes_in(runs, **settings):
    """Each change's run.time is the run's place in the stream."""
    return observe_drift(DriftState(), numbered(runs), DriftSettings(**settings))[1]
