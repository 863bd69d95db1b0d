"""Evaluators' scores through the pure stages. All of them are simulated."""

import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from aer.producers.chain import standalone
from aer.schemas.events import Assessment
from aer.schemas.fields import DAY
from aer.schemas.monitoring import Alert, Contribution, MetricRow, RunSummary, ScoreChange
from aer.schemas.received import Received
from aer.stream_processors.baselines import DriftSettings, NormSettings
from aer.stream_processors.stages.fleet import MAX_SCORE_BASELINES, AgentState, Fleet
from aer.stream_processors.stages.scores import MAX_SCORES_A_RUN, MAX_SERIES_A_WINDOW
from tests.runs import SECOND, T0, make_run
from tests.stream_processors.stages.hosting import Host
from tests.stream_processors.stages.test_metrics import Pipeline, totals


def scored(value, *, run_id="r1", version=1, at=0, name="taste", attributes=None):
    attributes = attributes or json.dumps({"version": version, "live": True})
    given = Assessment(name=name, value=value, assessor="scorer:taste", attributes=attributes)
    return standalone(given, run_id=run_id, time=T0 + at)


def means(pipeline):
    row = max((r for r in pipeline.windows.of_type(MetricRow) if r.window_size == "1d"), key=lambda r: r.version)
    return {tuple(json.loads(k)[1:]): (n, row.score_millionths[k] / n / 1e6) for k, n in row.scored_runs.items() if n}


def contributions(values, version="1", start=0, evaluator="taste", **run):
    for n, value in enumerate(values, start):
        summary = RunSummary(**{"run_id": f"r{n}", "investigation_id": "i", "agent": "a", "time": T0 + n, **run})
        score = ScoreChange(evaluator=evaluator, name=evaluator, version=version, value=value, runs=1, fresh=True)
        about = {"about": "outcome", "heard_at": T0 + DAY, "source_partition": 0, "source_offset": n}
        yield Received(Contribution(run=summary, scores=[score], **about), T0)


def normal(count, mean=0.0, seed=0):
    rng = random.Random(seed)
    return [rng.gauss(mean, 1) for _ in range(count)]


def fleet(**drift):
    return Host(Fleet(DriftSettings(**drift), NormSettings()))


@settings(max_examples=15)
@given(st.permutations(range(8)))
def test_the_latest_score_counts_once_in_any_order_and_never_as_correct(order):
    news = [make_run(), [scored(0.2)], [scored(-3, at=1)], [scored(7.5, version=2, at=2)]] * 2
    pipeline = Pipeline()
    for at in order:
        pipeline.feed(news[at])
    assert means(pipeline) == {("taste", "2"): (1, 7.5)}
    assert totals(pipeline.windows, "runs", "assessed_runs") == {T0: (1, 0)}


def test_drift_sees_a_run_once_for_each_version_and_only_if_it_was_sampled():
    pipeline = Pipeline()
    pipeline.feed(make_run())
    for event in (scored(1, attributes='{"version": 1}'), scored(2, at=1), scored(3, at=2), scored(4, version=2, at=3)):
        pipeline.feed([event])
    assert [s.value for c in pipeline.outcomes.of_type(Contribution) for s in c.scores if s.fresh] == [2, 4]


def test_names_are_bounded_and_odd_scores_and_attributes_do_no_harm():
    pipeline = Pipeline()
    for run in "abc":
        pipeline.feed(make_run(run_id=run))
        pipeline.feed([scored(1e308, run_id=run, name=f"{run}{n}", attributes="[1]") for n in range(40)])
    assert len(means(pipeline)) == MAX_SERIES_A_WINDOW
    assert sum(name[0] == "a" for name, _ in means(pipeline)) == MAX_SCORES_A_RUN
    host = fleet()
    host.feed([one for n in range(30) for one in contributions([1], start=n, evaluator=f"e{n}")])
    assert len(AgentState.model_validate_json(host.saved["a"].state).quality) == MAX_SCORE_BASELINES


def test_a_fall_raises_one_alert_which_names_the_release_and_resolves_however_it_is_batched():
    stream = [
        *contributions(normal(200), model="m1"),
        *contributions(normal(60, -1.5, 1), start=200, model="m2"),
        *contributions(normal(120, 0, 2), start=260, model="m1"),
    ]
    whole, pieces = fleet(), fleet()
    raised, resolved = whole.feed(stream)
    for at in range(0, len(stream), 17):
        pieces.feed(stream[max(0, at - 5) : at + 17])  # with some sent twice
    assert pieces.of_type(Alert) == [raised, resolved]
    assert (raised.rule, raised.alert_id) == ("drift", resolved.alert_id)
    assert 200 < raised.raised_at - T0 < 230 < 260 < resolved.resolved_at - T0
    assert "mean score of taste (version 1)" in raised.message
    assert "from m1 to m2" in raised.message
    assert "back at its baseline" in resolved.resolution


def test_no_change_a_rise_a_new_version_imports_and_old_runs_raise_nothing():
    usual, low = list(contributions(normal(300))), normal(100, -5)
    for after in (
        contributions(normal(1_500, seed=1), start=300),
        contributions(normal(300, 3), start=300),
        contributions(low, "2", start=300),
        contributions(low, start=300, imported=True),
        contributions(low, start=300, time=T0 - 7_200 * SECOND),
    ):
        assert fleet().feed([*usual, *after]) == []
    assert fleet(enabled=False).feed([*usual, *contributions(low, start=300)]) == []


def test_an_open_alert_ends_with_a_new_version_or_a_new_baseline():
    fallen = [*contributions([1] * 60), *contributions([0] * 10, start=60)]
    assert "new version" in fleet().feed([*fallen, *contributions([0], "2", start=70)])[1].resolution
    _, settled = fleet().feed([*fallen, *contributions([0] * 600, start=70)])
    assert "now the baseline" in settled.resolution
