"""What happens inside `with run.step()` is on the record, and seen by the rules, before the block ends."""

import json
import os
import signal
from pathlib import Path

import pytest
import urllib3

import aer
from tests.commands import rows, run_agent, run_cli, sql

KILLED = """
    import os, signal, sys, aer

    @aer.tool
    def refund(order):
        return {"refunded": order}

    @aer.tool
    def close_account(user):
        os.kill(os.getpid(), signal.SIGKILL)

    with aer.start_investigation("INC-1", agent="support") as run:
        with run.step(intent="Look the order up") as step:
            with step.tool("lookup", {"order": 7}) as call:
                call.output = "paid twice"
        with run.step(intent="Undo the second payment") as step:
            refund(7)
            with step.tool("notify", {"user": "u1"}) as call:
                call.error = "mailbox full"
            step.observation, step.tokens, step.cost = "Refunded", {"input": 90, "output": 10}, 0.25
            if sys.argv[1] == "flush":
                aer.flush()
                os.kill(os.getpid(), signal.SIGKILL)
            close_account("u1")
"""
CALLS = [
    ("step_001", 1, "lookup", '{"order":7}', "paid twice", None),
    ("step_002", 1, "refund", '{"order":7}', '{"refunded":7}', None),
    ("step_002", 2, "notify", '{"user":"u1"}', None, "mailbox full"),
]
TOTALS = "step_count, reasoned_step_count, tool_call_count, tool_error_count, tools, tokens_input, cost, missing_events"


def calls():
    return sql("SELECT step_id, position, tool, input, output, error FROM tool_calls ORDER BY sequence, position")


def rules_raised():
    return [rule for (rule,) in sql("SELECT rule FROM alerts ORDER BY rule")]


@pytest.mark.parametrize(("ending", "cut_short"), [("flush", []), ("call", ["close_account"])])
def test_a_process_killed_inside_a_step_leaves_its_intent_and_every_call(ending, cut_short):
    run_agent(KILLED, ending, status=-signal.SIGKILL)

    assert calls() == CALLS + [("step_002", 3, tool, '{"user":"u1"}', None, None) for tool in cut_short]
    assert sql("SELECT intent, observation, tools, tokens_input, cost, finished FROM steps ORDER BY sequence") == [
        ("Look the order up", None, ["lookup"], None, None, True),
        ("Undo the second payment", "Refunded", ["refund", "notify", *cut_short], 90, 0.25, False),
    ]
    tools = ["lookup", "refund", "notify", *cut_short]
    assert sql(f"SELECT {TOTALS} FROM runs") == [(2, 2, len(tools), 1, tools, 90, 0.25, 0)]
    story = run_cli("show", "INC-1").stdout
    assert story.count("Look the order up") == story.count("Undo the second payment") == 1
    assert "step_002  (unfinished" in story
    assert "mailbox full" in story
    run_cli("verify")


def test_an_unfinished_step_survives_export_and_import(tmp_path):
    run_agent(KILLED, "flush", status=-signal.SIGKILL)
    run_cli("export", "INC-1", "--out", "folders")
    [totals] = [json.loads(path.read_text()) for path in Path("folders").rglob("metadata.json")]
    assert (totals["cost"], totals["tokens"]) == (0.25, {"input": 90, "output": 10})
    assert rows("--home", tmp_path / "other", "import", "folders")[0]["steps"] == 2
    assert sql("SELECT tool FROM tool_calls ORDER BY sequence, position", tmp_path / "other") == [
        (call[2],) for call in CALLS
    ]


def test_an_unfinished_step_is_drawn_on_its_branch(store):
    with aer.start_investigation(agent="dba") as run, run.fork() as branch, branch.step("Try the index"):
        assert "from the start: step_001" in run_cli("show", run.run_id).stdout


def test_a_tool_that_is_its_own_step_is_on_the_record_from_its_start(store):
    @aer.tool
    def drop_table(name):
        return calls()

    with aer.start_investigation(agent="dba"):
        assert drop_table("users") == [("step_001", 1, "drop_table", '{"name":"users"}', None, None)]


def test_an_intent_that_is_set_inside_the_block_is_written_at_once(store):
    with aer.start_investigation(agent="dba") as run, run.step() as step:
        step.intent = "Free some disk"
        assert sql("SELECT intent, finished FROM steps") == [("Free some disk", False)]
        step.intent += ", gently"
        run.amend(step, inference="Logs are the cause")
    assert sql("SELECT intent, inference, finished FROM steps") == [
        ("Free some disk, gently", "Logs are the cause", True)
    ]
    assert "Logs are the cause" in run_cli("show", run.run_id).stdout


def test_rules_fire_while_the_step_is_open_and_count_nothing_twice(store):
    authority = {"delegated_by": "on-call", "permissions_scope": ["poll"]}
    with aer.start_investigation(agent="dba", authority=authority) as run, run.step("Wait for the job") as step:
        for _ in range(3):
            assert rules_raised() == []
            with step.tool("poll", {"job": 1}) as call:
                call.output = "pending"
        assert rules_raised() == ["tool_loop"]
        with step.tool("kill", {"job": 1}):
            assert rules_raised() == ["tool_loop", "tool_not_permitted"]
    assert rules_raised() == ["tool_loop", "tool_not_permitted"]
    assert sql("SELECT step_count, tool_call_count, tools FROM runs") == [(1, 4, ["poll"] * 3 + ["kill"])]
    assert sql("SELECT (SELECT count() FROM steps), (SELECT count() FROM tool_calls)") == [(1, 4)]


def test_an_intent_that_arrives_in_pieces_costs_no_event_for_each(aer_events):
    with aer.start_investigation(agent="writer") as run, run.step(intent="") as step:
        for word in ["word "] * 100:
            step.intent += word
    assert len(aer_events) < 6
    assert aer_events.steps[0].intent == "word " * 100


def test_a_forked_child_writes_no_progress_into_its_parents_chain(store):
    with aer.start_investigation(agent="dba") as run, run.step("Wait") as step:
        if not (child := os.fork()):
            step.tool("stray", {})
            aer.flush()
            os._exit(0)
        os.waitpid(child, 0)
    assert calls() == []
    run_cli("verify")


def test_the_api_gives_an_unfinished_step_as_one_entry(services):
    run_agent(KILLED, "call", status=-signal.SIGKILL)
    [(run_id,)] = sql("SELECT run_id FROM runs")
    run = f"{services.serve().url}/api/v1/runs/{run_id}"
    entries = urllib3.request("GET", f"{run}/steps").json()["entries"]
    assert [(entry["intent"], entry["unfinished"], entry["missing_before"]) for entry in entries] == [
        ("Look the order up", False, 0),
        ("Undo the second payment", True, 0),
    ]
    assert [call["tool"] for call in entries[1]["tool_calls"]] == ["refund", "notify", "close_account"]
    assert urllib3.request("GET", f"{run}/progress").json()["unfinished"]
