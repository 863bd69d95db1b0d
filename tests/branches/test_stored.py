import re
from pathlib import Path

import aer
from aer.analytics import one_run
from aer.analytics.branches import forks_of, run_branches, stored_forks
from aer.analytics.loops import LOOPING
from aer.connection import Connection
from aer.settings import load_settings
from aer.sinks.event_rows import stored_events
from tests.commands import ROOT, run_cli, sql


def test_the_docs_example_is_shown_queried_exported_verified_and_erased():
    page = (ROOT / "docs" / "branches.md").read_text()
    aer.configure(strict=True)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    with aer.start_investigation("wide", agent="searcher", task="sums") as wide:
        for n in range(40):
            branch = wide.fork(name="a\nb\x1b")
            branch.log_step(tool_calls=[{"tool": "add", "input": "1"}], agent_message=f"answer {n}")
            branch.keep("so far", score=n)
            if n != 7:
                branch.reject()
        wide.save_artifact("7")
    aer.flush()
    with Connection(load_settings()) as store:
        assert store.query("SELECT content, task, branch FROM artifacts ORDER BY 1 LIMIT 2").rows == [
            ["7", "sums", None],
            ["A certificate expired. We have renewed it.", "Tell customers why checkout failed.", "branch_002"],
        ]
        assert store.query("SELECT option, probabilities['large'], context FROM choices").rows == [
            ["small", 0.3, '{"words":5}']
        ]
        assert store.query(f"WITH chosen AS (SELECT * FROM runs), {LOOPING} SELECT * FROM looping").rows == []
        assert stored_forks(store, wide.run_id) == forks_of(stored_events(store, wide.run_id))
        assert one_run.run_details(store, wide.run_id)["answer"] == "answer 7"
        assert one_run.course(store, wide.run_id, 0, 1)[0] == 42
        assert one_run.course(store, wide.run_id, 0, 1, "branch_008")[0] == 1
        kept = [one for one in run_branches(store, wide.run_id)["branches"] if not one["set_aside"]]
        assert [(one["branch_id"], one["step_count"]) for one in kept] == [("branch_008", 1)]
    assert re.findall(r"```text\n(.*?)```", page, re.DOTALL)[0] in run_cli("show", "INC-12").stdout
    story = run_cli("show", "wide").stdout
    assert ("a b\\x1b: kept, score 7" in story, "39 more: 39 rejected" in story, "answer 8" in story) == (1, 1, 0)
    run_cli("export", "INC-12", "--out", "folders")
    run_cli("erase", "INC-12", "--yes")
    left = "SELECT (SELECT count() FROM artifacts), (SELECT count() FROM branches), (SELECT count() FROM choices)"
    assert sql(left) == [(1, 40, 0)]
    run_cli("--home", Path("other"), "import", "folders")
    run_cli("--home", Path("other"), "verify", "INC-12")
    assert sql(left, "other") == [(2, 2, 1)]
