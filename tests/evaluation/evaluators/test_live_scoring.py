"""`aer evaluator watch` on simulated runs, through the real store and broker."""

import hashlib
import json
import shutil
import sys
import threading
from pathlib import Path

import pytest

import aer
from aer.analytics.queries.fleet import fleet
from aer.analytics.queries.runs import RunFilter
from aer.config.settings import load_settings
from aer.producers.spool.writer import Spool
from aer.web.routes.prometheus import Exposition
from tests.commands import rows, run_cli, sql
from tests.runs import make_run, step
from tests.services.model_server import ModelServer

QUALITY = """
SELECT evaluator_version, sum(scored_runs) AS n, round(sum(mean_score * scored_runs), 6) AS total, sum(failures) AS f
FROM quality WHERE window_size = '1m' GROUP BY 1 ORDER BY 1"""
FALLS = "SELECT alert_id, resolved_at FROM alerts WHERE rule = 'drift' AND message LIKE 'Quality has fallen%'"
release = threading.Event()


def number(attempt):
    if attempt.output == "hang":
        release.wait()
        return None
    return None if attempt.output == "skip" else float(attempt.output)


def verdicts(attempt):
    return {"correct": 1}


def record(*outputs, agent="writer"):
    run_ids = []
    for output in outputs:
        with aer.start_investigation(agent=agent) as run:
            run.record_verdict(summary=str(output))
        run_ids.append(run.run_id)
    assert aer.flush(60)
    return run_ids


def watch(*more, name="number", sample=1, status=0):
    result = run_cli("evaluator", "watch", name, "--once", f"--sample={sample}", "--format=json", *more, status=status)
    [row] = json.loads(result.stdout)
    return row["scored"], row["skipped"], row["failed"], row["waiting"]


@pytest.fixture(autouse=True)
def _saved(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    rows("evaluator", "add", "number", f"{__name__}:number")


def test_falling_quality_shows_in_metrics_and_raises_drift_and_survives_a_rebuild(store, home):
    run_ids = record(*[0.75] * 55)
    half = {run_id for run_id in run_ids if hashlib.sha256(run_id.encode()).digest()[0] < 128}
    assert watch(sample=0.5) == (len(half), 0, 0, 0)
    assert {run_id for (run_id,) in sql("SELECT run_id FROM assessments")} == half
    record(*[0.25] * 10)
    for path in (home / "watchers").iterdir():  # as on another machine
        path.unlink()
    assert watch() == (65 - len(half), 0, 0, 0)
    before = sql(QUALITY), sql(FALLS)
    assert before[0] == [("1", 65, 43.75, 0)]
    assert len(before[1]) == 1
    assert sql("SELECT sum(assessed_runs) FROM metrics") == [(0,)]
    page = Exposition(load_settings({}), store)().decode()
    assert 'aer_window_mean_score{agent="writer",agent_version="",evaluator="number",evaluator_version="1"' in page
    assert [(row["scored"], round(row["recent"], 3)) for row in fleet(store, RunFilter())["scores"]] == [(65, 0.673)]
    run_cli("rebuild")
    assert (sql(QUALITY), sql(FALLS)) == before

    shutil.copy(home / "evaluators/number/1.json", home / "evaluators/number/2.json")
    assert (watch(), watch("--again")) == ((0, 0, 0, 0), (65, 0, 0, 0))
    assert sql(QUALITY) == [("2", 65, 43.75, 0)]


def test_what_is_scored_what_is_left_out_and_what_fails(store):
    with aer.start_investigation(agent="writer") as run:
        for output, decision in (("1", "reject"), ("2", "keep"), ("3", "reject")):
            with run.fork() as branch:
                branch.save_artifact(output)
                getattr(branch, decision)()
        run.record_verdict(summary="4")
    record("hang", "words", "skip")
    spool = Spool(load_settings({}).store_spool)
    for origin in ("live", "import", "replay"):  # each of them ended in 2020
        spool.append(make_run(step(agent_message="5"), run_id=origin, origin=origin, start=16 * 10**14))
    spool.close_segment()
    try:
        assert watch("--time-limit=0.5s", status=1) == (2, 1, 2, 0)
    finally:
        release.set()
    assert watch() == (0, 0, 0, 0)
    assert sql("SELECT run_id, value FROM assessments WHERE name = 'number' ORDER BY 2") == [
        (run.run_id, 2),
        ("live", 5),
    ]
    assert sql(QUALITY) == [("1", 2, 7, 2)]
    assert watch(name=f"{__name__}:verdicts") == (5, 0, 0, 0)
    assert sql("SELECT count() FROM assessments WHERE name = 'correct'") == [(0,)]

    failures = "SELECT assessor, value FROM assessments WHERE name = 'aer.scorer_failed' ORDER BY value"
    assert sql(failures) == [("failure-of-scorer:number", 1)] * 2
    assert watch("--again", status=1) == (0, 2, 1, 0)  # the call that hung now returns
    assert sql(failures) == [("failure-of-scorer:number", 0), ("failure-of-scorer:number", 1)]
    assert ("1", 2, 7, 2) in sql(QUALITY)


def test_a_judge_keeps_within_the_days_cap_across_restarts(store):
    record(*"abcd")
    Path("pairs.csv").write_text("task,a,b,winner\nGreet,hi,hello,b\n")
    with ModelServer(lambda _: "4") as server:
        run_cli("evaluator", "judge", "j", "pairs.csv", "--model=m", "--check=0")
        capped = ["--price=0,100", "--max-cost=0.413"]  # a reply costs 0.001, and could cost 0.4096
        assert watch(*capped, name="j", status=1) == (2, 0, 0, 2)
        assert watch(*capped, name="j", status=1) == (0, 0, 0, 2)
        assert len(server.requests) == 4
        assert "needs a price" in run_cli("evaluator", "watch", "j", "--max-cost=1", status=2).stderr


@pytest.mark.parametrize("wrong", ["--sample=0", "--sample=10", "--sample=nan", "--origin=import", "--every=0s"])
def test_bad_options_are_refused(wrong):
    assert "Error" in run_cli("evaluator", "watch", "number", wrong, status=2).stderr
    assert not Path("home/store").exists()
