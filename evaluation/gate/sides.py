"""The two sides of a gate. The baseline may be the recorded runs that an evaluation replayed."""

import json
from collections.abc import Collection
from contextlib import suppress

from aer.evaluation.datasets.stored_runs import whole_runs
from aer.evaluation.experiments.rescoring import attempt_of
from aer.evaluation.experiments.results import Experiment, ExperimentOptions
from aer.evaluation.gate.cases import ScoredRun, scored_runs
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.scorers.measures import entity_coverage, tool_efficiency, verdict_match
from aer.evaluation.scoring import scores_of
from aer.evaluation.variants import EXPECTED, REPLAY_OF
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Reader

SOURCE = "source"
OWN_REFERENCE = ("convergence", "verdict_match", "entity_coverage")

Side = tuple[str, list[ScoredRun]]

_CASES_A_CHUNK = 500
_SOURCES = f"""
SELECT case_name, any(labels['{REPLAY_OF}']), any(labels['{EXPECTED}']) FROM chosen
WHERE labels['{REPLAY_OF}'] != '' GROUP BY case_name"""


def means_sources(store: Reader, experiment: Experiment, given: str) -> bool:
    """Whether a baseline's name means the recorded runs that were replayed. A variant that has the name keeps it."""
    return given == SOURCE and experiment.evaluated and given not in experiment.names(store, given)


def sides(
    store: Reader,
    baseline: tuple[Experiment, str],
    candidate: tuple[Experiment, str],
    options: ExperimentOptions,
    scores: Collection[str],
    *,
    recorded: bool,
) -> list[Side]:
    """Reads the runs of the baseline and the candidate.

    Each is given as an experiment and a name in it. If `scores` are named, other scorers' failures are dropped.
    """
    (old, old_name), (new, new_name) = baseline, candidate
    if old is new and not recorded:
        (old_name, before), (new_name, after) = scored_runs(store, new, old_name, new_name)
    else:
        ((new_name, after),) = scored_runs(store, new, new_name)
        if recorded:
            before = _source_runs(store, old, options, {*scores, *names_in(after)})
        else:
            ((old_name, before),) = scored_runs(store, old, old_name)
        if not old.evaluated:  # a stored run is of the case that replays it, whatever that is called
            replayed = {run.source: run.case for run in after}
            before = [run._replace(case=replayed.get(run.run_id, run.case)) for run in before]

    def relevant(run: ScoredRun) -> ScoredRun:
        return run._replace(failed={name: why for name, why in run.failed.items() if name in scores}) if scores else run

    return [(old_name, [*map(relevant, before)]), (new_name, [*map(relevant, after)])]


def names_in(runs: list[ScoredRun]) -> set[str]:
    return {name for run in runs for name in run.scores}


def _source_runs(
    store: Reader, experiment: Experiment, options: ExperimentOptions, scores: Collection[str]
) -> list[ScoredRun]:
    """The recorded runs that an evaluation replayed, with those of `scores` that they have.

    The built-in scores are worked out here, so as not to mark production.
    """
    cases = experiment.query(store, _SOURCES).rows
    found = []
    for first in range(0, len(cases), _CASES_A_CHUNK):
        some = cases[first : first + _CASES_A_CHUNK]
        runs = whole_runs(store, {run_id for _, run_id, _ in some})
        stored = Experiment.of_runs(list(runs), SOURCE, options, scores)
        by_id = {run.run_id: run for run in scored_runs(store, stored, SOURCE)[0][1]} if runs else {}
        for case, run_id, expected in some:
            if run := by_id.get(run_id):
                given = run.scores | _built_in(runs[run_id], expected)
                kept = {name: given[name] for name in scores if name in given}
                found.append(run._replace(case=case, scores=kept, critical=False))  # the replays carry the mark
    if not found:
        raise BadInput(f"{experiment.name!r} replayed no run that is stored, so name a variant as its baseline")
    return found


def _built_in(run: RecordedRun, expected: str) -> dict[str, float]:
    scores = {"convergence": 1.0}
    for scorer in (verdict_match, entity_coverage, tool_efficiency):
        with suppress(ValueError):  # the replays fail alike, and the gate reports that
            attempt = attempt_of(run, run, json.loads(expected or "{}"))
            scores |= {name: score.value for name, score in scores_of(scorer, attempt).items()}
    return scores
