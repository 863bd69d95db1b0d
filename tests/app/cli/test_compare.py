import aer
from tests.commands import rows, run_cli


def record(calls):
    with aer.start_investigation(agent="rca", task="disk-full") as run:
        for tool, arguments in calls:
            run.log_step(intent=f"Try {tool}", tool_calls=[{"tool": tool, "input": arguments}])
    return run.run_id


def test_two_runs_are_aligned_and_the_first_divergence_marked():
    a = record([("df", {"host": "db1", "all": True}), ("du", {"path": "/var"}), ("page", {})])
    b = record([("df", {"all": True, "host": "db1"}), ("ls", {}), ("du", {"path": "/tmp"}), ("page", {})])
    aligned = rows("compare", a, b)
    assert [(row["relation"], row["first_divergence"], row["step_a"], row["step_b"]) for row in aligned] == [
        ("same", False, "step_001", "step_001"),
        ("only_b", True, None, "step_002"),
        ("differs", False, "step_002", "step_003"),
        ("same", False, "step_003", "step_004"),
    ]
    assert (aligned[2]["action_b"], aligned[2]["intent_b"]) == ('du({"path":"/tmp"})', "Try du")
    assert [row["run_id"] for row in rows("compare", a, b, "--table", "runs")] == [a, b]
    assert "is called 'nothing'" in run_cli("compare", a, "nothing", status=2).stderr
