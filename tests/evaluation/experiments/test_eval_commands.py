"""`aer eval run` and `aer eval score`, against a scripted model on loopback."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import aer
from aer.cli.eval.work import JobCounts
from aer.evaluation.experiments.rescoring import JobOutcome
from tests.commands import eventually, rows, run_cli, sql
from tests.producers.redaction.search import in_files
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


def quietly(*arguments, status=0):
    """The leaderboard takes longer than all the rest."""
    return run_cli(*EVAL, *arguments, "--quiet", status=status).stderr


def test_a_matrix_is_run_once_and_grows(server, store, home):
    both = ("--model", "good", "--model", "weak")
    assert [row["to_run"] for row in rows(*EVAL, *both, "--dry-run")] == [2, 2]
    assert not server.requests
    quietly(*both)
    assert "Everything was already done" in quietly(*both)
    assert len(server.requests) == 8

    assert "2 of 4 attempts to run" in quietly("--model", "good", "--repeats", 2)
    Path("terse.txt").write_text("Be terser.")
    quietly("--model", "good", "--prompt", "terse.txt", "--variant", "pr")
    assert server.requests[-1]["messages"][0] == {"role": "system", "content": "Be terser."}
    found, _ = board("--model", "weak", "--again")
    assert len(server.requests) == 20
    assert {name: (row["runs"], row["verdict_match"]) for name, row in found.items()} == {
        "good": (4, 1),
        "weak": (2, 0),
        "pr": (2, 1),
    }
    assert not list(home.glob("evals/*/*.journal"))

    assert "already has a variant called 'pr'" in quietly("--model", "weak", "--variant", "pr", status=2)
    assert "no recorded model" in quietly(status=2)
    assert "needs a price for good" in quietly("--model", "good", "--max-cost", 1, status=2)
    assert "redaction would store" in quietly("--model", "good", "--name", "sk-ant-api03-" + "aB3" * 30, status=2)
    assert "--name cases-" in quietly("--model", "good", "--critical", "db1", status=2)
    assert len(server.requests) == 20


def test_errors_are_not_zeros_and_only_what_failed_is_tried_again(server, store):
    Path("flaky_scorer.py").write_text("def mood(attempt):\n    print('hm')\n    return len(open('mood').read())\n")
    server.respond = lambda asked: (
        Raw(status=429) if len(asked["messages"]) > 1 and "db2" in str(asked) else investigate(asked)
    )
    command = ("--model", "good", "--scorer", "verdict_match", "--scorer", "flaky_scorer:mood")
    said = quietly(*command, status=1)
    assert sql("SELECT name, value FROM assessments ORDER BY name") == [("aer.scorer_failed", 1), ("verdict_match", 1)]
    assert "HTTP 429" in said
    assert "the scorer mood failed: FileNotFoundError" in said

    server.respond = investigate
    Path("mood").write_text("ok")
    assert "2 finished, 0 erred" in quietly(*command)
    assert (sql("SELECT value FROM assessments WHERE name = 'mood'"), len(server.requests)) == ([(2,), (2,)], 5)
    assert sql("SELECT value FROM assessments WHERE name = 'aer.scorer_failed'") == [(0,)]

    server.respond = lambda _: Raw(status=401)
    assert "OPENAI_API_KEY" in quietly("--model", "other", "--repeats", 9, "-j", 1, status=1)
    assert len(server.requests) == 6


def test_errors_that_differ_only_in_what_they_quote_are_of_one_kind():
    counts = JobCounts(4)
    for error in ("it said 'a'", 'it said "b"', "HTTP 429 for req_1a2b3c4d", "HTTP 429 for req_9f8e7d6c", "HTTP 500"):
        counts.add(JobOutcome("a run", errors=[error]))
    assert [times for times, _ in counts.errors.values()] == [2, 2, 1]


def test_the_cap_counts_judges_and_holds_across_resumes(server, store):
    server.respond = lambda asked: '{"score": 5, "reason": "ok"}' if asked["model"] == "judge" else investigate(asked)
    command = ("--model", "good", "--judge-model", "judge", "--price", "judge=10000,0", *PRICED)
    for _ in range(2):
        assert "higher --max-cost" in quietly(*command, "--max-cost", 3.5, status=1)
        assert len(server.requests) <= 3
    assert "2 finished, 0 erred, 0 to go; $6.00 of $100.00 spent" in quietly(*command, "--max-cost", 100)

    judging = ("eval", "score", "cases", "--scorer", "completeness", "--judge-model", "judge")
    assert "Scoring 0 of 2 runs" in run_cli(*judging).stderr
    assert len(server.requests) == 6
    Path("cases.jsonl").unlink()
    Path("late_scorer.py").write_text("def seen(a):\n    return {a.expected['mood']: a.task == a.run.request}\n")
    assert rows("eval", "score", "cases", "--scorer", "late_scorer:seen") == [{"name": "grim", "runs": 2, "mean": 1}]


@pytest.mark.parametrize("secret_in", ["text", "arguments", "hash capture"])
def test_a_journal_keeps_no_reply_that_may_not_be_stored_and_its_attempt_still_resumes(
    server, store, home, monkeypatch, secret_in
):
    secret = "private-host" if secret_in == "hash capture" else "sk-" + "a1B2" * 8
    monkeypatch.setenv("AER_CAPTURE", "hash" if secret_in == "hash capture" else "full")
    given, said = ({"host": "db1"}, secret) if secret_in == "text" else ({"host": secret}, None)
    case = {"input": "Why?", "tool_calls": [{"tool": "df", "input": given, "output": "full"}]}
    Path("cases.jsonl").write_text(json.dumps(case))
    first = calls(("df", given), text=said)
    server.respond = lambda asked: first if asked["messages"][-1]["role"] == "user" else "It is full"
    assert "higher --max-cost" in quietly("--model", "m", *PRICED, "--max-cost", 1.5, status=1)
    assert len(server.requests) == 1
    assert in_files(home, secret) == {}
    assert "1 finished, 0 erred" in quietly("--model", "m", *PRICED, "--max-cost", 100)
    assert "[redacted" not in json.dumps(server.requests)


def test_pinned_runs_are_replayed_scored_again_and_erased(server, store, home):
    ids = []
    for host in ("db1", "db2"):
        with aer.start_investigation(host, agent="rca", model="good", task="disk") as run:
            run.log_step(user_message=host, tool_calls=[{"tool": "df", "input": {"host": host}, "output": "full"}])
            run.log_step(agent_message="It is full")
        ids.append(run.run_id)
    run_cli("pin", *ids, "--set", "incidents")
    run_cli("pin", ids[0], "--set", "critical")
    assert "incidents: 2 cases" in run_cli("eval", "--pinned", "incidents", "-q").stderr
    replays = "SELECT parent_run_id, labels['aer.critical'] FROM runs WHERE origin = 'replay' ORDER BY investigation_id"
    assert sql(replays) == [(ids[0], "true"), (ids[1], "")]

    gate = ("eval", "gate", "incidents", "--baseline", "source", "--candidate", "recorded")
    assert "No false-alarm rate is held" in run_cli(*gate).stdout
    server.respond = lambda asked: investigate({**asked, "model": "weak"})
    run_cli("eval", "--pinned", "incidents", "-q", "--again")
    assert "convergence fell from 100.0% to 0.0% over 2 cases" in run_cli(*gate, status=1).stdout

    Path("source_scorer.py").write_text("def replayed(attempt):\n    return attempt.source is not None\n")
    scoring = ("eval", "score", "--scorer", "source_scorer:replayed")
    assert rows(*scoring, "incidents") == [{"name": "replayed", "runs": 2, "mean": 1}]
    assert rows(*scoring, "--agent", "rca") == [{"name": "replayed", "runs": 2, "mean": 0}]

    Path("cases.jsonl").write_text(f'{{"run_id": "{ids[1]}"}}\n{{"run_id": "gone"}}')
    assert "line 2: no stored run has the id 'gone'" in quietly(status=2)
    Path("cases.jsonl").write_text(f'{{"run_id": "{ids[1]}"}}')
    server.respond = lambda asked: Raw(status=500) if len(asked["messages"]) > 1 else investigate(asked)
    quietly(status=1)
    assert list(home.glob("evals/*/*.journal"))
    run_cli("erase", "db2")
    assert not list(home.glob("evals/*/*.journal"))


def test_agents_costs_count_whether_they_ask_through_aer_or_not(server, store):
    Path("costly_agent.py").write_text(
        "import aer\n"
        "def run(request, replay):\n"
        "    replay.ask([{'role': 'user', 'content': request}], model='good', max_tokens=10)\n"
        "    with aer.start_investigation(agent='a'), aer.start_investigation(agent='helper') as helper:\n"
        "        helper.log_step(cost=2)\n"
        "    return 'It is full'\n"
    )
    command = ("--agent", "costly_agent:run", "--price", "0,100000", "--repeats", 3)
    assert "2 finished, 0 erred, 4 to go; $6.00 of $8.00 spent" in quietly(*command, "--max-cost", 8, status=1)


def test_a_signal_lets_the_reply_on_its_way_be_kept(server, store):
    def interrupt(asked):
        if len(server.requests) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
            eventually(lambda: signal.getsignal(signal.SIGTERM), signal.SIG_DFL)
            eventually(lambda: any("wind_down" in thread.name for thread in threading.enumerate()), False)
        return investigate(asked)

    server.respond = interrupt
    assert "Stopped: interrupted" in quietly("--model", "good", "-j", 1, status=1)
    quietly("--model", "good")
    assert len(server.requests) == 4


def test_an_attempt_that_was_killed_half_way_is_not_paid_for_twice(server, services, home):
    released = threading.Event()
    server.respond = lambda asked: (len(server.requests) == 4 and released.wait(60), investigate(asked))[1]
    sql("SELECT 1")
    first = services.start(*EVAL, "--model", "good", "-j", 1, *PRICED)
    eventually(lambda: len(server.requests), 4)
    assert f"process {first.process.pid} is already working" in quietly("--model", "good", status=1)
    first.kill()
    released.set()

    assert "2 finished, 0 erred, 0 to go; $4.00 spent" in quietly("--model", "good", *PRICED)
    assert server.requests[4:] == server.requests[3:4], "only the request that was never answered is made again"
    assert not list(home.glob("evals/*/*.journal"))
