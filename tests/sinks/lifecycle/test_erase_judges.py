"""Erasure reaches the examples that saved judges hold."""

import json
import shutil

import pytest

import aer
from aer.evaluation import Attempt, load_evaluator
from tests.commands import run_cli
from tests.producers.redaction.search import in_files
from tests.services.model_server import ModelServer

CASES = ("ada", "bob", "cy", "di")


@pytest.fixture
def judge(store, home):
    """Gives the file of a judge with two examples, and their investigations. All have the same outputs."""
    for case in CASES:
        with aer.start_investigation(case, agent="writer") as run:
            good, bad = (run.save_artifact(text * 900, task=f"task of {case}") for text in ("good ", "bad "))
        aer.prefer(good, bad, "a", assessor="ann", reason=f"reason of {case}")
    run_cli("evaluator", "judge", "taste", "--model", "m", "--check", 0)
    path = home / "evaluators" / "taste" / "1.json"
    return path, [each["task"].removeprefix("task of ") for each in json.loads(path.read_text())["content"]["examples"]]


def shown_to_the_model(home):
    with ModelServer(lambda _: '{"rating": 5}') as server:
        load_evaluator("taste", home=home)(Attempt("t", "o"))
    return [each["reason"] for each in json.loads(server.requests[0]["messages"][1]["content"])["examples"]]


@pytest.mark.parametrize("names_its_sources", [True, False])
def test_a_judge_loses_the_erased_example_keeps_the_other_and_a_restore_does_not_undo_it(
    judge, home, names_its_sources
):
    path, (erased, kept) = judge
    if not names_its_sources:  # as the first release saved it
        saved = json.loads(path.read_text())
        saved["content"].pop("sources", None)
        path.write_text(json.dumps(saved))
    run_cli("backup", "backup")
    run_cli("erase", erased, "--dry-run")
    assert len(shown_to_the_model(home)) == 2
    assert "The judge taste@1 has lost" in run_cli("erase", erased).stderr
    assert shown_to_the_model(home) == [f"reason of {kept}"]
    assert "Warning" not in run_cli("restore", "backup").stderr
    shutil.rmtree(path.parent)
    run_cli("restore", "backup")
    assert shown_to_the_model(home) == [f"reason of {kept}"]
    assert in_files(path.parent, f"of {erased}") == {}


def test_an_example_is_erased_although_retention_has_removed_its_run(judge, home):
    _, (erased, kept) = judge
    aer.start_investigation("newest", agent="writer").close()
    run_cli("gc", "--max-runs", 1)
    run_cli("erase", erased)
    assert shown_to_the_model(home) == [f"reason of {kept}"]


def test_an_evaluator_that_learned_from_it_is_named(judge):
    run_cli("evaluator", "train", "--name", "learner", "--encoder", "none")
    aer.start_investigation("unranked", agent="writer").close()
    assert "learner@1" not in run_cli("erase", "unranked").stderr
    assert "The weights of the evaluator learner@1" in run_cli("erase", "ada").stderr
