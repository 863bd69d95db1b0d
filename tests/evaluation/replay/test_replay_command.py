"""`aer replay`, against a scripted server on loopback."""

import csv
import io
from itertools import islice
from pathlib import Path

import pytest

import aer
from benchmarks.replay import AsRecorded, tau_bench
from tests.commands import rows, run_cli, sql
from tests.data import data_dir
from tests.services.model_server import ModelServer, Raw, calls


def test_tau_bench_converges_and_an_altered_call_is_named(store):
    script = AsRecorded(list(islice(tau_bench(data_dir()), 6)), Path("tau"))
    run_cli("import", "tau")
    with ModelServer(script):
        for pace in ("--free", "--stepwise"):
            script.altered.clear()
            report = rows("replay", "--all", "--mode", "mock", pace)
            assert [report["summary"][name] for name in ("replays", "convergence", "no_divergence")] == [6, 1, 1]
            expected = script.alter(seed=7)
            report = rows("replay", "--all", "--mode", "mock", pace)
            assert {
                one["model"]: one["first_divergence"] for one in report["replays"] if one["model"] in expected
            } == expected
    assert rows("replay", *(one["replay_run_id"] for one in report["replays"])) == report


def test_narrating_mocking_and_going_live(store):
    for number in (1, 2):
        with aer.start_investigation(f"INC-{number}", agent="rca", model="m1", system_prompt="Old") as run:
            run.log_step(user_message="Disk?", tool_calls=[{"tool": "df", "input": {"host": "db1"}, "output": "99%"}])
            run.log_step(agent_message="It is at 99%")
    aer.flush()
    run_cli("pin", "INC-2", "--set", "golden")
    Path("real_disks.py").write_text("def df(host):\n    print('noise')\n    return '12%'\n\nTOOLS = [df]\n")
    Path("new.txt").write_text("New")

    tuned = ("--config", "temperature=0", "--time-limit", "5m", "-j", "2")

    def respond(request):
        last = request["messages"][-1]
        if request["model"] != "m1":
            return Raw({"error": {"message": "bad request"}}, 401 if request["model"] == "locked" else 400)
        return f"It is at {last['content']}" if last["role"] == "tool" else calls(("df", {"host": "db1"}))

    with ModelServer(respond) as server:
        assert "Disk?" in run_cli("replay", "INC-2").stdout
        assert len(rows("replay", "--from-agent", "rca")) == 2
        assert (server.requests, sql("SELECT count() FROM runs")) == ([], [(2,)])

        (mock,) = rows("replay", "--pinned", "golden", "--prompt", "new.txt", "--price", "1,1", *tuned)["replays"]
        assert (mock["source_run_id"], mock["converged"], mock["cost"]) == (run.run_id, True, pytest.approx(220e-6))
        assert server.requests[0]["messages"][0] == {"role": "system", "content": "New"}
        assert server.requests[0]["temperature"] == 0
        assert "check OPENAI_API_KEY" in run_cli("replay", "INC-2", "--model", "locked", status=1).stderr
        assert "needs ANTHROPIC_API_KEY" in run_cli("replay", "INC-2", "--model", "anthropic:c", status=2).stderr
        Path("cases.csv").write_text("input\nDisk?\n")
        assert "needs ANTHROPIC_API_KEY" in run_cli("eval", "cases.csv", "--model", "anthropic:c", status=2).stderr
        (live,) = rows("replay", "INC-2", "--mode", "live", "--tools", "real_disks:TOOLS")["replays"]
        assert (live["converged"], live["replay_conclusion"]) == (False, "It is at 12%")
        failed = run_cli("replay", "--from-model", "m1", "--model", "m2", "--format", "csv", status=1).stdout
        assert [("400" in row["error"], row["converged"]) for row in csv.DictReader(io.StringIO(failed))] == [
            (True, "")
        ] * 2
        assert "is itself a replay" in run_cli("replay", mock["replay_run_id"], "--mode", "mock", status=2).stderr
    Path("own_disks.py").write_text(
        "import aer\n\n@aer.tool\ndef df(host): 1 / 0\n\ndef ask(task): return 'It is at ' + df('db1')\n"
    )
    (own,) = rows("replay", "INC-2", "--agent", "own_disks:ask")["replays"]
    assert (own["converged"], own["first_divergence"]) == (True, None)
    assert "First divergence: step_002" in run_cli("replay", live["replay_run_id"]).stdout
    stored = sql(f"SELECT origin, investigation_id, prompt_version FROM runs WHERE run_id = '{mock['replay_run_id']}'")
    assert stored == [("replay", "INC-2", "new.txt")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--model m", "Say which runs"),
        ("X --mode live", "needs the real tools"),
        ("X --model m --tools a:b", "only with --mode live"),
        ("X --mode narrate --model m", "Narrating runs nothing"),
        ("X --mode live --tools a:b --stepwise", "discard their results"),
        ("X --mode live --tools json:__name__", "must be a mapping"),
        ("X --prompt prompts/v2.txt", "there is no file"),
        ("X --config temperature=0,1", "one value of each"),
        ("X --prompt .", "cannot be read"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(arguments, said):
    assert said in run_cli("replay", *arguments.split(), status=2).stderr
