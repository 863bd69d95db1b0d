from random import Random

import pytest

from aer.stream_processors.baselines import DriftSettings, DriftState, observe_drift
from benchmarks.drift import false_alarms, repeated, simulated, with_tasks
from tests.stream_processors.baselines.runs import changes_in, usual


def unsure(runs):
    return [summary.model_copy(update={"confidence": 0.3}) for summary in runs]


@pytest.mark.parametrize(("kinds", "times", "workers"), [(None, 8, 8), (0, 2, 1), (0, 4, 8), (5, 4, 1)])
def test_groups_of_like_runs_raise_nothing_and_a_change_among_them_is_found(kinds, times, workers):
    source = repeated(with_tasks(simulated, kinds), times, workers=workers)
    (alert,) = changes_in(source(Random(0), 1_500) + unsure(source(Random(1), 40 * times)))
    assert alert.run.time > 1_500


def test_retries_that_begin_after_the_baseline_raise_nothing():
    assert false_alarms(repeated(with_tasks(simulated, None), 8, after=500), [0], runs=1_500) == 0


@pytest.mark.parametrize("times", [1, 2, 4])
def test_the_size_of_the_groups_is_learned_without_ids(times):
    state, _ = observe_drift(DriftState(), repeated(simulated, times)(Random(0), 300 * times), DriftSettings())
    assert state.learned.baseline.likeness.inflation() == pytest.approx(times, rel=0.25)


def alert_time(runs):
    (alert,) = changes_in(runs)
    return alert.run.time


@pytest.mark.parametrize("kinds", [1, 5])
def test_few_tasks_in_one_investigation_do_not_slow_the_test(kinds):
    runs = usual(500) + unsure(usual(50, 1))
    assert 500 < alert_time(with_tasks(lambda *_: runs, kinds)(Random(0), len(runs))) <= alert_time(runs) + 1


def test_a_flood_of_one_new_task_is_watched():
    flooded = alert_time(usual(500, task_digest="a") + unsure(usual(50, 1, task_digest="b")))
    assert 500 < flooded <= alert_time(usual(500) + unsure(usual(50, 1))) + 16


def test_a_model_that_shadows_another_on_the_same_tasks_is_watched():
    source = with_tasks(simulated, None)
    shadow = {"model": "b", "parallel_steps": 1}
    pairs = [each for summary in source(Random(1), 20) for each in (summary, summary.model_copy(update=shadow))]
    (alert,) = changes_in(source(Random(0), 500) + pairs)
    assert "model b went from 0%" in alert.message
