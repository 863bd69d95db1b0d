"""Marks made through the API: what they replace, their withdrawal, and what a gate makes of them."""

from contextlib import closing

import pytest

from aer.analytics.queries.runs import RunFilter
from aer.config.settings import Settings
from aer.evaluation.gate.decision import gate
from aer.evaluation.gate.junit import junit
from aer.runtime.pipeline import OpenStore
from aer.runtime.sending import spool_events
from aer.schemas import events as e
from tests.evaluation.gate.boards import attempt
from tests.runs import judge, make_run


def scored(experiment, assessor, name):
    """v2 is a little better than v1, as the assessor sees it."""
    for variant, score in (("v1", 0.8), ("v2", 0.9)):
        run_id = f"{experiment}-{variant}"
        if experiment == "stored":
            yield from make_run(run_id=run_id, agent="stored", model=variant, started=e.Started(task="c0"))
        else:
            yield from attempt(experiment, variant, "c0", None, run_id=run_id)
        yield judge(run_id, score, assessor=assessor, name=name)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with closing(OpenStore(Settings(home=tmp_path_factory.mktemp("home")))) as opened:
        events = [*scored("matched", "scorer:match", "match"), *scored("judged", "scorer:correct", "correct")]
        events += [*scored("harnessed", "harness", "correct"), *scored("stored", "agentdojo", "correct")]
        events += [*scored("asked", "scorer:match", "match"), judge("asked-v1", 1, assessor="ann")]
        events += [judge("asked-v2", 0, assessor="ann")]
        for name in ("stored", "lagging"):
            events += make_run(run_id=f"one-{name}", investigation_id=f"INC-{name}", agent=f"one-{name}")
        texts = (e.Artifact(artifact_id=side, task="t", content=side) for side in "xy")
        spool_events(opened.settings, [*events, *make_run(*texts, run_id="drafts")])
        yield opened


@pytest.mark.parametrize("experiment", ["matched", "judged", "harnessed", "stored"])
def test_a_mark_in_review_moves_neither_the_gate_nor_the_leaderboard(serve, experiment):
    scope = "agent=stored" if experiment == "stored" else f"experiment={experiment}"

    def results(more=""):
        board = serve().ask("GET", f"/api/v1/leaderboard?{scope}{more}").json()
        gated = serve().ask("GET", f"/api/v1/gate?{scope}&baseline=v1&candidate=v2&strict=true{more}").json()
        return (gated["passed"], gated["scores"], board["tables"][0]["rows"]), [*gated["warnings"], *board["findings"]]

    before, _ = results()
    marked = ("v1", 1) if experiment == "matched" else ("v2", 0)
    mark = {"run_id": f"{experiment}-{marked[0]}", "value": marked[1], "assessor": "ann"}
    assert serve().ask("POST", "/api/v1/assessments", json=mark).status == 202
    after, said = results()
    assert (after, before[0]) == (before, True)
    assert sum("leaves out 1 mark by 'ann'" in line for line in said) == 2
    (passed, _, board), _ = results("&all_assessors=true")
    assert (passed, board[0]["variant"]) == (False, "v1")


def test_a_gate_counts_other_marks_when_it_is_told_to(opened):
    def gated(**options):
        return gate(opened, "asked", RunFilter(), {"baseline": "v1", "candidate": "v2", "strict": True, **options})

    assert (gated().passed, b"<failure" in junit(gated())) == (True, False)
    for options in ({"assessor": ["ann"]}, {"score": ["correct"]}):
        assert [(check.name, check.regressed) for check in gated(**options).scores] == [("correct", True)]
    assert [check.name for check in gated(assessor=["ann", "scorer:match"]).scores] == ["correct", "match"]
    with pytest.raises(Exception, match="'anne' gave no score here; choose from"):
        gated(assessor=["anne"])
    with pytest.raises(Exception, match="not both"):
        gated(assessor=["ann"], all_assessors=True)


@pytest.mark.parametrize("name", ["stored", "lagging"])
def test_a_mark_is_never_replaced_unseen_and_can_be_withdrawn(serve, dead_address, name):
    server = serve(kafka=dead_address) if name == "lagging" else serve()

    def mark(status=202, **fields):
        answer = server.ask("POST", "/api/v1/assessments", json={"run_id": f"INC-{name}", "assessor": "me", **fields})
        assert answer.status == status, answer.data
        return answer.json()

    def standing():
        found = server.ask("GET", f"/api/v1/assessments?run_id=one-{name}").json()["assessments"]
        waiting = server.ask("GET", f"/api/v1/review?agent=one-{name}").json()["total"]
        return [(each["value"], each["reason"]) for each in found], waiting

    assert mark(value=0, reason="It blamed the disk", replaces=None)["replaced"] is None
    mark(409, value=1, replaces=None)
    again = mark(value=0)
    assert standing() == ([(0, "It blamed the disk")], 0)
    assert mark(value=1, replaces=again["time"])["replaced"]["reason"] == "It blamed the disk"
    mark(400, value=1, withdrawn=True)
    mark(withdrawn=True)
    assert standing() == ([], 1)
    mark(404, withdrawn=True)


def test_a_choice_says_which_it_replaced(serve):
    def choose(a, b, **more):
        choice = {"artifact_a": a, "artifact_b": b, "winner": "a", "assessor": "me", **more}
        return serve().ask("POST", "/api/v1/preferences", json=choice).json()["replaced"]

    assert choose("x", "y", reason="Shorter") is None
    assert choose("y", "x") == {"winner": "b", "reason": "Shorter"}
