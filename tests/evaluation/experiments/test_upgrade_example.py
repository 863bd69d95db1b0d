"""The commands of examples/framework_upgrade/run.sh, in this process, because LangChain is slow to import."""

import runpy

import aer
from tests.commands import ROOT, run_cli

TRIAGE = ROOT / "examples" / "framework_upgrade" / "triage.py"


def test_the_gate_catches_filler_after_an_upgrade_and_passes_the_fix(store, capsys):
    try:
        runpy.run_path(TRIAGE, run_name="__main__")
        assert capsys.readouterr().out.count("the real tool ran") == 4
        run_cli("pin", "--agent", "triage", "--set", "incidents")
        matrix = ["--agent", f"{TRIAGE}:triage", "--config", "release=current,upgraded,fixed"]
        replayed = run_cli("eval", "run", "--pinned", "incidents", *matrix, "--scorer", "convergence")
    finally:
        aer.uninstrument()
    assert "the real tool ran" not in replayed.output

    gate = ["eval", "gate", "incidents", "--strict", "--baseline", "release=current", "--candidate"]
    report = " ".join(run_cli(*gate, "release=upgraded", status=1).stdout.split())
    assert "Candidate answer All tasks are complete." in report
    assert "Earlier answer step_002: db1 was not breached" in report
    assert "+Track your work with write_todos" in report
    assert "web1" not in report
    assert "PASSED" in run_cli(*gate, "release=fixed").stdout
