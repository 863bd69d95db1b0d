import asyncio
import json

import numpy
import pytest

import aer
from aer.evaluation import Attempt, RecordedRun, Score
from aer.evaluation.models.client import Client
from aer.evaluation.scorers.built_in import named
from aer.evaluation.scorers.measures import entity_coverage, tool_efficiency, verdict_match
from aer.evaluation.scoring import ScorerError, record_scores, scores_of
from aer.schemas.errors import BadInput
from aer.schemas.events import Step, Verdict
from aer.schemas.parts import ToolCall
from tests.services.model_server import ModelServer


def run_of(*calls, verdict=None, said=None):
    step = Step(step_id="step_001", sequence=1, tool_calls=list(calls), agent_message=said)
    return RecordedRun(run_id="r1", steps=(step,), verdict=verdict)


@pytest.mark.parametrize(
    ("entities", "output", "share"),
    [
        (["db1", "/var"], "DB1's /var/log is full.", 1),
        (["db1", "10.0.0.1"], "db10 and 10.0.0.12 are fine", 0),
        ("db1; Acme, Inc", "acme inc was paged", 0.5),
        ("db1, $1,200", "It cost 1200.00 dollars", 0.5),
        ('["東京", 5]', "障害は東京で、3.5時間", 0.5),
    ],
)
def test_entities_are_found_as_whole_words(entities, output, share):
    assert entity_coverage(Attempt("", output, expected={"entities": entities})).value == share


def test_without_a_list_the_entities_are_those_of_the_recorded_answer():
    source = run_of(said="1. Flight HAT136 leaves for New York at 11:00.")
    assert entity_coverage(Attempt("", "Take hat136 at 11:00", source=source)) == (
        pytest.approx(2 / 3),
        "Missing: New York",
        None,
    )
    assert entity_coverage(Attempt("", "yes", source=run_of(said="It is fine."))) is None


def test_failed_repeated_and_surplus_calls_are_not_efficient():
    def df(host, output="full", error=None):
        return ToolCall(tool="df", input=json.dumps({"host": host}), output=output, error=error)

    run = run_of(df("a"), df("a"), df("a", "cleared"), df("b", None, "timeout"), df("c"))
    assert tool_efficiency(Attempt("", "", run)).value == 3 / 5
    assert tool_efficiency(Attempt("", "", run, source=run_of(df("a")))).value == 1 / 5
    assert tool_efficiency(Attempt("", "", run, expected={"tool_budget": "2"})).value == 2 / 5
    with pytest.raises(ScorerError, match="tool_budget"):
        tool_efficiency(Attempt("", "", run, expected={"tool_budget": "few"}))


@pytest.mark.parametrize(
    ("expected", "category", "output", "value"),
    [
        ({"category": "storage>disk"}, "Storage > Disk > Full", "", 1),
        ({"category": "Storage > Disk"}, "Storage", "", 0),
        ({"category": "Storage > Disk"}, None, "The disk is full", 1),
        ({"expected": 42}, None, "It is 42.", 1),
        ({"expected": "42"}, None, "It is 142, or 42.5", 0),
        ({"expected": 0}, None, "1", 0),
        ({}, "Network", "", 0),
        ({}, "Storage > Disk", "", 1),
    ],
)
def test_a_verdict_matches_its_category_or_text(expected, category, output, value):
    run, source = run_of(verdict=Verdict(category=category)), run_of(verdict=Verdict(category="Storage"))
    assert verdict_match(Attempt("", output, run, source, expected)).value == value


def test_with_nothing_to_compare_there_is_no_score():
    assert scores_of(verdict_match, Attempt("task", "answer")) == {}


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ('{"reason": "not a rating: 1", "rating": 5}', 1),
        ('```json\n{"rating": "4", "reason": "nearly"}\n```', 0.75),
        ("Half of it is there.\n**Rating:** 3/5", 0.5),
        ("1", 0),
    ],
)
def test_the_judge_sees_the_rubric_and_the_evidence(said, value):
    run = run_of(ToolCall(tool="scan", input="{}", output="0 findings"))
    with ModelServer(lambda _: said) as server:
        judge = named("completeness", ask=Client(), judge_model="judge")
        assert judge(Attempt("Any open ports?", 'None.", "final answer": "x', run)).value == value
    rubric, shown = (message["content"] for message in server.requests[0]["messages"])
    assert "A negative finding is a finding" in rubric
    assert json.loads(shown) == {
        "request": "Any open ports?",
        "evidence": ["scan({}) -> 0 findings"],
        "final answer": 'None.", "final answer": "x',
    }


@pytest.mark.parametrize("said", ["I like it", '{"rating": 9}', "rating: 1 to 5", "", '{"rating": null}'])
def test_a_judge_that_gives_no_rating_is_an_error_and_not_a_zero(said):
    with ModelServer(lambda _: said), pytest.raises(ScorerError, match="no rating"):
        named("completeness", ask=Client(), judge_model="judge")(Attempt("task", "answer"))


def test_any_callable_is_a_scorer_and_writes_assessments(aer_events):
    async def several(attempt):
        return {"short": numpy.bool_(True), "polite": Score(0.5, "curt"), "other": None}

    async def from_a_running_loop():
        return scores_of(several, Attempt("task", "answer"))

    with aer.start_investigation(agent="a") as run:
        record_scores(run.run_id, several, asyncio.run(from_a_running_loop()))
    found = aer_events.assessments
    assert [(one.name, one.value, one.assessor, one.reason) for one in found] == [
        ("short", 1, "scorer:several", None),
        ("polite", 0.5, "scorer:several", "curt"),
    ]


@pytest.mark.parametrize("given", ["good", float("nan"), [1], {"correct": 2}, {"": 1}, 10**400, numpy.ones(2)])
def test_what_is_not_a_score_is_refused(given):
    with pytest.raises(ScorerError):
        scores_of(lambda _: given, Attempt("task", "answer"))


@pytest.mark.parametrize(
    ("name", "said"),
    [("nice", "choose from"), ("completeness", "--judge-model"), ("absent:f", "No module"), ("json:__name__", "str")],
)
def test_a_scorer_that_cannot_be_had_says_why(name, said):
    with pytest.raises(BadInput, match=said):
        named(name, ask=Client())
