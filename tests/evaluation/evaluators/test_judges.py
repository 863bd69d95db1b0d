"""Heuristics, and judges played by scripted models."""

import json
import sys
from pathlib import Path

import pytest

from aer.evaluation import Attempt, load_evaluator
from aer.evaluation.evaluators.judge.checking import split
from aer.evaluation.evaluators.judge.model import Judge, example_of
from aer.evaluation.models.chat import Reply
from aer.evaluation.preferences.pairs import Pair
from aer.schemas.errors import BadInput
from tests.commands import rows, run_cli
from tests.services.model_server import ModelServer

PAIRS = [
    Pair(f"task {n}", *[f"please {n}", f"do it now, {n}"][:: 1 if n % 3 else -1], "a" if n % 3 else "b", reason)
    for n, reason in enumerate(["It is polite."] * 4 + [None] * 20)
]
RULES = "WORD = 'please'\ndef has(text): return WORD in text\ndef polite(attempt): return has(attempt.output)\n"


def fair(request):
    shown = json.loads(request["messages"][1]["content"])
    if "output to rate" in shown:
        return json.dumps({"reason": "Manners.", "rating": 5 if "please" in shown["output to rate"] else 1})
    return json.dumps({"better": "first" if "please" in shown["first output"] else "second"})


def always(pick):
    return lambda request: fair(request) if "output to rate" in request["messages"][1]["content"] else pick


def judged(respond, *more, status=0):
    Path("pairs.jsonl").write_text("".join(json.dumps(pair._asdict()) + "\n" for pair in PAIRS))
    with ModelServer(respond):
        return run_cli("evaluator", "judge", "j", "pairs.jsonl", "--model=m", "--format=json", *more, status=status)


def test_a_fair_judge_passes_and_keeps_its_examples(home):
    result = judged(fair)
    [row] = json.loads(result.stdout)
    wanted = {"accuracy": 1, "baseline": 0, "picks_first": 0.5, "flips": 0, "pairs": 20, "biased": False}
    assert {name: row[name] for name in wanted} == wanted
    assert "Warning" not in result.stderr
    Path("pairs.jsonl").unlink()
    with ModelServer(fair) as server:
        assert load_evaluator("j", home=home)(Attempt("t", "please")).value == 1
    examples = json.loads(server.requests[0]["messages"][1]["content"])["examples"]
    assert [("please" in each["good output"], each["reason"]) for each in examples] == [(True, "It is polite.")] * 4


@pytest.mark.parametrize(("pick", "share"), [("First.", 1), ('{"better": "second"}', 0)])
def test_a_judge_that_favours_a_side_is_called_biased(pick, share):
    result = judged(always(pick), "--check=10")
    [row] = json.loads(result.stdout)
    assert (row["picks_first"], row["flips"], row["side_by_side"], row["biased"]) == (share, 1, 0.5, True)
    assert row["flips_low"] < 1
    assert "position bias" in result.stderr


def test_unreadable_replies_are_errors_and_the_cap_saves_nothing(home):
    assert "neither first nor second" in judged(always("first or second"), "--check=2", status=2).stderr
    assert "cost cap" in judged(fair, "--max-cost=0.001", "--price=1,1", status=1).stderr
    assert not (home / "evaluators").exists()
    [row] = json.loads(judged(lambda r: "?" if '"task 9"' in r["messages"][1]["content"] else fair(r)).stdout)
    assert (row["accuracy"], row["pairs"], row["errors"]) == (1, 19, 1)
    with ModelServer(lambda _: "Nice."):
        assert "no rating" in run_cli("evaluator", "score", "j", "--task=t", "o", status=1).stderr


def test_the_order_of_pairs_sides_and_examples_cannot_tilt_a_score():
    swapped = [p._replace(a=p.b, b=p.a, winner="b" if p.winner == "a" else "a") for p in reversed(PAIRS)]
    (shown, held_out), (others, _) = split(PAIRS, None, 3), split(swapped, None, 3)
    examples = [example_of(pair) for pair in shown]
    assert examples == [example_of(pair) for pair in others]
    assert not {pair.task for pair in shown} & {pair.task for pair in held_out}

    def follows_the_first_example_shown(request):
        first = json.loads(request.messages[1]["content"])["examples"][0]
        return Reply("5" if list(first)[1] == "good output" else "1")

    for some in (examples[:1], examples, examples[::-1]):
        assert Judge(follows_the_first_example_shown, "m", some)(Attempt("t", "o")).value == 0.5


def test_a_pair_that_people_disagree_on_is_no_example():
    with pytest.raises(BadInput, match="agree"):
        split([PAIRS[1], PAIRS[1]._replace(winner="b"), PAIRS[2]._replace(winner="tie")], None, 4)


def test_a_heuristic_is_saved_without_code_and_a_change_is_noticed(home, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = tmp_path / "manners.py"

    def added(text):
        source.write_text(text)
        return rows("evaluator", "add", "polite", "manners:polite")[0]["version"]

    assert added(RULES) == added(f"# a comment\n{RULES}def unrelated(): return WORD\n") == 1
    assert "please" not in (home / "evaluators/polite/1.json").read_text()
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(home)
        elsewhere.setattr(sys, "path", [each for each in sys.path if each != str(tmp_path)])
        del sys.modules["manners"]
        assert load_evaluator("polite", home=home)(Attempt("t", "please")) is True
    source.write_text(RULES.replace("please", "thanks"))
    with pytest.raises(BadInput, match="has changed"):
        load_evaluator("polite", home=home)
    assert added(RULES.replace("please", "thanks")) == 2
    assert "one argument" in run_cli("evaluator", "add", "x", "shutil:copy", status=2).stderr
    del sys.modules["manners"]


def test_testing_a_judge_outlasts_a_bad_reply_warns_of_its_examples_and_keeps_to_a_cap():
    judged(fair, "--check=0")
    command = ("evaluator", "test", "j", "pairs.jsonl", "--format=json", "--predictions=out")
    with ModelServer(lambda r: "?" if '"please 9"' in r["messages"][1]["content"] else fair(r)):
        result = run_cli(*command, status=1)
        assert "cost cap" in run_cli(*command, "--max-cost=0.001", "--price=1,1", status=1).stderr
    assert json.loads(result.stdout)[0]["accuracy"] == 23.5 / 24
    assert json.loads(Path("out").read_text().splitlines()[9]) == {"score_a": 0, "score_b": None}
    assert "failed on 1 output" in result.stderr
    assert "4 of 24 test pairs" in result.stderr


def chatty(attempt):
    print("debugging")
    return len(attempt.output) or sys.exit(0)


def test_a_heuristic_can_neither_spoil_the_json_nor_end_the_command_as_a_success(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows("evaluator", "add", "chatty", f"{__name__}:chatty")
    assert rows("evaluator", "score", "chatty", "--task=t", "four")[0]["score"] == 4
    assert "SystemExit" in run_cli("evaluator", "score", "chatty", "--task=t", "", status=1).stderr


@pytest.mark.parametrize("edit", [{"trained_on": None}, {"trained_on": [[]]}, {"model": None}, {"rubric": 5}])
def test_a_wrongly_edited_file_is_refused(home, edit):
    judged(fair, "--check=0")
    manifest = json.loads((path := home / "evaluators/j/1.json").read_text())
    path.write_text(json.dumps(manifest | {"content": manifest["content"] | edit}))
    with pytest.raises(BadInput, match="not a usable evaluator"):
        load_evaluator("j", home=home)


def test_a_copied_file_goes_by_its_new_name_and_number(home):
    judged(fair, "--check=0")
    (home / "evaluators/j/1.json").rename(home / "evaluators/j/7.json")
    (home / "evaluators/j").rename(home / "evaluators/k")
    copy = load_evaluator("k", home=home)
    assert (copy.name, copy.version) == ("k", 7)
