"""`aer eval run` and `aer eval score`, against a scripted model on loopback."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import aer
from tests.commands import eventually, rows, run_cli, sql
from tests.services.model_server import ModelServer, Raw, calls

CASES = [
    {
        "id": host,
        "input": host,
        "expected": "full",
        "mood": "grim",
        "tool_calls": [{"tool": "df", "input": {"host": host}, "output": "full"}],
    }
    for host in ("db1", "db2")
]
EVAL = ("eval", "cases.jsonl", "--retries", 0)
PRICED = ("--price", "0,100000", "--config", "max_tokens=10")  # a dollar a reply


def investigate(request):
    last = request["messages"][-1]
    if last["role"] == "user":
        return calls(("df", {"host": last["content"]}))
    return "No idea" if request["model"] == "weak" else f"It is {last['content']}"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))
    with ModelServer(investigate) as started:
        yield started


def board(*arguments, status=0):
    result = run_cli(*EVAL, *arguments, "--format", "json", status=status)
    return {row["variant"]: row for row in json.loads(result.stdout or "[]")}, result.stderr


def test_a_matrix_is_run_once_and_grows(server, store, home):
    Path("terse.txt").write_text("Be terse.")
    both = ("--model", "good", "--model", "weak")
    assert [row["to_run"] for row in rows(*EVAL, *both, "--dry-run")] == [2, 2]
    assert not server.requests
    found, _ = board(*both)
    assert {name: row["verdict_match"] for name, row in found.items()} == {"good": 1, "weak": 0}
    assert "Everything was already done" in board(*both)[1]
    assert len(server.requests) == 8

    assert "2 of 4 attempts to run" in board("--model", "good", "--repeats", 2)[1]
    Path("terse.txt").write_text("Be terser.")
    found, _ = board("--model", "good", "--prompt", "terse.txt", "--variant", "pr")
    assert server.requests[-1]["messages"][0] == {"role": "system", "content": "Be terser."}
    assert "without --again" not in board("--model", "weak", "--again")[1]
    assert len(server.requests) == 20
    assert {name: row["runs"] for name, row in found.items()} == {"good": 4, "weak": 2, "pr": 2}
    assert not list(home.glob("evals/*/*.journal"))

    assert "already has a variant called 'pr'" in board("--model", "weak", "--variant", "pr", status=2)[1]
    assert "no recorded model" in board(status=2)[1]
    assert "needs a price for good" in board("--model", "good", "--max-cost", 1, status=2)[1]
    assert "redaction would store" in board("--model", "good", "--name", "sk-ant-api03-" + "aB3" * 30, status=2)[1]
    assert "--name cases-" in board("--model", "good", "--critical", "db1", status=2)[1]
    assert len(server.requests) == 20


def test_errors_are_not_zeros_and_only_what_failed_is_tried_again(server, store):
    Path("flaky_scorer.py").write_text("def mood(attempt):\n    print('hm')\n    return len(open('mood').read())\n")
    server.respond = lambda asked: (
        Raw(status=429) if len(asked["messages"]) > 1 and "db2" in str(asked) else investigate(asked)
    )
    command = ("--model", "good", "--scorer", "verdict_match", "--scorer", "flaky_scorer:mood")
    found, said = board(*command, status=1)
    assert (found["good"]["verdict_match"], found["good"]["errors"]) == (1, 1)
    assert "HTTP 429" in said
    assert "the scorer mood failed: FileNotFoundError" in said

    server.respond = investigate
    Path("mood").write_text("ok")
    found, _ = board(*command)
    assert (found["good"]["errors"], found["good"]["mood"], len(server.requests)) == (0, 2, 5)

    server.respond = lambda _: Raw(status=401)
    assert "OPENAI_API_KEY" in board("--model", "other", "--repeats", 9, "-j", 1, status=1)[1]
    assert len(server.requests) == 6


def test_the_cap_counts_judges_and_holds_across_resumes(server, store):
    server.respond = lambda asked: '{"score": 5, "reason": "ok"}' if asked["model"] == "judge" else investigate(asked)
    command = ("--model", "good", "--judge-model", "judge", "--price", "judge=10000,0", *PRICED)
    for _ in range(2):
        assert "higher --max-cost" in board(*command, "--max-cost", 3.5, status=1)[1]
        assert len(server.requests) <= 3
    found, said = board(*command, "--max-cost", 100)
    assert (found["good+max_tokens=10"]["completeness"], found["good+max_tokens=10"]["cost"]) == (1, 4)
    assert "$6.00 of $100.00 spent" in said

    judging = ("eval", "score", "cases", "--scorer", "completeness", "--judge-model", "judge")
    assert "Scoring 0 of 2 runs" in run_cli(*judging).stderr
    assert len(server.requests) == 6
    Path("cases.jsonl").unlink()
    Path("late_scorer.py").write_text("def seen(a):\n    return {a.expected['mood']: a.task == a.run.request}\n")
    assert rows("eval", "score", "cases", "--scorer", "late_scorer:seen") == [{"name": "grim", "runs": 2, "mean": 1}]


def test_pinned_runs_are_replayed_scored_again_and_erased(server, store, home):
    ids = []
    for host in ("db1", "db2"):
        with aer.start_investigation(host, agent="rca", model="good", task="disk") as run:
            run.log_step(user_message=host, tool_calls=[{"tool": "df", "input": {"host": host}, "output": "full"}])
            run.log_step(agent_message="It is full")
        ids.append(run.run_id)
    run_cli("pin", *ids, "--set", "incidents")
    run_cli("pin", ids[0], "--set", "critical")
    (row,) = rows("eval", "--pinned", "incidents", "--scorer", "tool_efficiency")
    assert (row["variant"], row["cases"], row["tool_efficiency"]) == ("recorded", 2, 1)
    replays = "SELECT parent_run_id, labels['aer.critical'] FROM runs WHERE origin = 'replay' ORDER BY investigation_id"
    assert sql(replays) == [(ids[0], "true"), (ids[1], "")]

    Path("source_scorer.py").write_text("def replayed(attempt):\n    return attempt.source is not None\n")
    scoring = ("eval", "score", "--scorer", "source_scorer:replayed")
    assert rows(*scoring, "incidents") == [{"name": "replayed", "runs": 2, "mean": 1}]
    assert rows(*scoring, "--agent", "rca") == [{"name": "replayed", "runs": 2, "mean": 0}]

    Path("cases.jsonl").write_text(f'{{"run_id": "{ids[1]}"}}\n{{"run_id": "gone"}}')
    assert "line 2: no stored run has the id 'gone'" in board(status=2)[1]
    Path("cases.jsonl").write_text(f'{{"run_id": "{ids[1]}"}}')
    server.respond = lambda asked: Raw(status=500) if len(asked["messages"]) > 1 else investigate(asked)
    board(status=1)
    assert list(home.glob("evals/*/*.journal"))
    run_cli("erase", "db2")
    assert not list(home.glob("evals/*/*.journal"))


@pytest.mark.parametrize(("how", "paid_for_nothing"), [(signal.SIGKILL, 1), (signal.SIGTERM, 0)])
def test_an_attempt_that_was_cut_short_is_not_paid_for_twice(server, services, home, how, paid_for_nothing):
    """The fourth request is the second of the second attempt."""
    at, released = 4 if how == signal.SIGKILL else 3, threading.Event()
    server.respond = lambda asked: (len(server.requests) == at and released.wait(60), investigate(asked))[1]
    sql("SELECT 1")
    first = services.start(*EVAL, "--model", "good", "-j", 1, *PRICED)
    eventually(lambda: len(server.requests), at)
    assert f"process {first.process.pid} is already working" in board("--model", "good", status=1)[1]
    os.kill(first.process.pid, how)
    if how == signal.SIGTERM:
        first.wait_for("Stopping")
    else:
        first.process.wait(60)
    released.set()
    assert first.process.wait(60) == (1 if how == signal.SIGTERM else -how)

    found, said = board("--model", "good", *PRICED)
    assert [(row["runs"], row["errors"], row["verdict_match"]) for row in found.values()] == [(2, 0, 1)]
    assert len(server.requests) == 4 + paid_for_nothing
    assert "$4.00 spent" in said
    assert not list(home.glob("evals/*/*.journal"))
