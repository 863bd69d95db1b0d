"""Assessments given by investigation id, and withdrawals, through the pure stages."""

from hypothesis import given, settings
from hypothesis import strategies as st

from aer.producers.chain import seal, standalone
from aer.schemas.events import Assessment, Erase, Event, Started
from aer.schemas.monitoring import Contribution
from tests.runs import SECOND, T0, judge, make_run
from tests.stream_processors.stages.test_metrics import Pipeline, totals
from tests.stream_processors.stages.test_scores import means, scored

LATER = T0 + 30 * SECOND


def withdrawal(run_id, time, name="correct", assessor="expert"):
    return standalone(Assessment(name=name, value=0, assessor=assessor, withdrawn=True), run_id=run_id, time=time)


def fed(data, groups):
    pipeline = Pipeline()
    for group in data.draw(st.permutations(groups * 2)):
        pipeline.feed(group)
    return pipeline


def outcome(pipeline):
    count, nanos = totals(pipeline.windows, "assessed_runs", "outcome_nanos", size="1d")[T0]
    return count, nanos / 1e9


@settings(max_examples=15)
@given(st.data())
def test_what_is_given_to_an_investigation_counts_for_its_top_level_run_in_any_order(data):
    child = make_run(run_id="child", started=Started(parent_run_id="r1"))
    said = [[judge("i1", 1, LATER)], [judge("r1", 0)], [judge("r1", 0.5, assessor="other")], [scored(3, run_id="i1")]]
    pipeline = fed(data, [make_run(), child, make_run(run_id="again", origin="replay"), *said])
    assert outcome(pipeline) == (1, 0.75)
    assert means(pipeline) == {("taste", "1"): (1, 3)}
    of_child = [each for each in pipeline.outcomes.of_type(Contribution) if each.run.run_id == "child"]
    assert sum(each.outcomes for each in of_child) == 0


@settings(max_examples=15)
@given(st.data())
def test_a_second_run_leaves_an_earlier_assessment_alone_and_makes_a_later_one_ambiguous(data):
    second = make_run(run_id="r2", start=LATER, closed=None)
    said = [[judge("i1", 1, LATER - 1)], [judge("i1", 0, LATER + 1)], [scored(3, run_id="i1", at=31 * SECOND)]]
    pipeline = fed(data, [make_run(), second, *said])
    assert (outcome(pipeline), means(pipeline)) == ((1, 1), {})


def test_a_run_keeps_what_is_given_to_the_id_that_it_shares_with_its_investigation():
    pipeline = Pipeline()
    pipeline.feed(make_run(run_id="i1", closed=None) + make_run(run_id="child", started=Started(parent_run_id="i1")))
    pipeline.feed([judge("i1", 1, LATER)])
    assert outcome(pipeline) == (0, 0)


def test_drift_sees_a_score_given_to_an_investigation_once():
    pipeline = Pipeline()
    for group in ([scored(3, run_id="i1")], make_run(), [judge("i1", 1)]):
        pipeline.feed(group)
    assert [s.value for each in pipeline.outcomes.of_type(Contribution) for s in each.scores if s.fresh] == [3]


@settings(max_examples=15)
@given(st.data(), st.sampled_from(["r1", "i1"]))
def test_what_is_withdrawn_counts_no_more_in_any_order(data, named):
    said = [[judge("r1", 0)], [judge("r1", 1, assessor="other")], [scored(3)]]
    withdrawn = [[withdrawal(named, LATER)], [withdrawal(named, LATER, "taste", "scorer:taste")]]
    pipeline = fed(data, [make_run(), *said, *withdrawn])
    assert (outcome(pipeline), means(pipeline)) == ((1, 1), {})
    pipeline.feed([withdrawal("r1", LATER, assessor="other")])
    assert outcome(pipeline) == (0, 0)
    pipeline.feed([judge(named, 0.5, LATER + 1)])
    assert outcome(pipeline) == (1, 0.5)


def test_an_erasure_leaves_no_state_that_names_the_investigation():
    pipeline = Pipeline()
    pipeline.feed([*make_run(investigation_id="INC-7"), judge("INC-7", 1)])
    pipeline.feed([seal(Event(event_id="erase:1", investigation_id="INC-7", payload=Erase(run_ids=["r1"])))])
    pipeline.feed([judge("INC-7", 0, LATER)])
    assert "INC-7" not in repr(pipeline.outcomes.saved)
