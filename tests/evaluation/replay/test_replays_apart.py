"""A replay is a run like any other, and is never taken for production's."""

import aer
from aer.evaluation.variants import REPLAY_OF
from aer.producers.replay.interceptor import replaying
from aer.producers.replay.replay_context import ReplayContext
from tests.commands import rows, run_cli, sql


def looping(**identity):
    with aer.start_investigation(agent="rca", **identity) as run:
        for _ in range(3):
            run.log_step(tool_calls=[{"tool": "df", "input": {}, "output": "full"}], cost=1)
    aer.assess(run.run_id, "correct", 1)
    return run.run_id


def test_a_replay_is_linked_to_its_source_and_counts_nowhere_in_production(store):
    source = looping(investigation_id="INC-7")
    with replaying(ReplayContext(source, "INC-7", labels={REPLAY_OF: source})):
        replay = looping()

    assert sql("SELECT run_id, replay_of FROM runs WHERE origin = 'replay'") == [(replay, source)]
    assert sql("SELECT run_count, step_count, cost FROM investigations") == [(1, 3, 3)]
    assert sql("SELECT run_id FROM alerts") == [(source,)]
    assert sql("SELECT max(runs) FROM metrics") == [(1,)]
    assert [row["runs"] for row in rows("report", "overview")] == [1]
    assert [row["run_id"] for row in rows("ls", "--origin", "replay")] == [replay]
    assert [row["run_id"] for row in rows("pin", "--agent", "rca")] == [source]
    assert rows("show", "INC-7")["run_id"] == source
    assert f"replay {replay}" in " ".join(run_cli("show", "INC-7").stdout.split())
    assert f"replay of run {source}" in " ".join(run_cli("show", replay).stdout.split())
    assert "same" in run_cli("compare", source, replay).stdout

    run_cli("erase", "INC-7", "--yes")
    assert sql("SELECT count() FROM events WHERE kind != 'erase'") == [(0,)]


def test_what_a_replayed_agent_says_of_its_investigation_is_about_the_replay(store):
    source = looping(investigation_id="INC-7")
    with replaying(ReplayContext(source, "INC-7", labels={REPLAY_OF: source})):
        replay = looping()
        aer.assess("INC-7", "correct", 0)
    assert sql("SELECT run_id, value FROM assessments ORDER BY value") == [(replay, 0), (source, 1)]
