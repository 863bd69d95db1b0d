"""Keeps benchmarks/peers and benchmarks/scale in step with aer. No peer is installed, and no time is asserted."""

import itertools
import json

import pytest

import benchmarks.peers.__main__ as peers
import benchmarks.scale.__main__ as scale
from benchmarks.peers import workload
from benchmarks.peers.completeness import check_content, check_views
from benchmarks.peers.results import Failed, Measure
from tests.commands import sql
from tests.data import data_dir


def test_the_checks_pass_what_aer_stored_and_refuse_less():
    runs = list(itertools.islice(workload.read(data_dir() / "tau-bench"), 4))
    for run in runs[:3]:
        workload.record(run)
    check_views(sql, runs[:3])
    with pytest.raises(Failed, match=r"aer has \d+ steps"):
        check_views(sql, runs)
    for flat in (True, False):
        held = {run["id"]: list(workload.spans(run, flat=flat)) for run in runs}
        check_content("spans", runs, held)
        with pytest.raises(Failed, match="spans lacks"):
            check_content("spans", runs, {run_id: spans[1:] for run_id, spans in held.items()})


@pytest.mark.parametrize("command", [peers, scale])
def test_a_missed_target_is_shown_and_incomplete_results_fail(command, monkeypatch, capsys):
    def incomplete(*_):
        raise Failed("a step is missing")

    slow = [Measure("speed", 30, "steps/s", "a peer", 2, at_least=20)]
    monkeypatch.setattr(command, "BENCHMARKS", {"broken": incomplete, "slow": lambda *_: slow})
    assert command.main(["slow"]) == 0
    assert "15x  at least 20x  MISSED" in capsys.readouterr().out
    assert command.main(["--format", "json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert [(each["ratio"], each["met"]) for each in printed["measures"]] == [(15, False)]
    assert printed["failures"] == {"broken": "a step is missing"}
