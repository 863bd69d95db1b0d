"""ATIF and SWE-agent. The records written out here are constructed; the others are public runs."""

import json

import pytest

from aer.schemas.events import Closed, Started, Step
from tests.data import data_dir
from tests.producers.importers.samples import call, messages_of, only_run, payloads, read, write

SESSION = "6f1c2a34-9d0e-4b7a-8c55-0a1b2c3d4e5f"
TERMINUS = "atif-harbor/terminus_2_hello-world-context-summarization-linear-history.trajectory"


def calls(run):
    return [(one.tool, one.input, one.output) for step in payloads(run, Step) for one in step.tool_calls]


def tokens(run):
    spent = [payload.tokens for payload in payloads(run, Step | Closed) if payload.tokens]
    return sum(one.input for one in spent), sum(one.output for one in spent)


def atif(*steps, **more):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "lead", "version": "2"}, "steps": list(steps), **more}


def acting(*names, results=(), **more):
    made = [{"tool_call_id": name, "function_name": name, "arguments": {}} for name in names]
    return {"source": "agent", "message": "", "tool_calls": made, "observation": {"results": list(results)}, **more}


def swe(*actions, sent=10, **more):
    steps = [{"action": action, "thought": "Try it.\n", "observation": "done", "state": {}} for action in actions]
    stats = {"tokens_sent": sent, "tokens_received": 1, "instance_cost": 0.5, "total_cost": 99}
    return {"trajectory": steps, "history": [], "info": {"exit_status": "submitted", "model_stats": stats}, **more}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("atif-harbor/openhands_hello-world.trajectory.json", (2, 2, (220, 80))),
        (f"{TERMINUS}.json", (3, 0, (2252, 160))),
        (f"{TERMINUS}.cont-1.json", (4, 0, (4250, 530))),
    ],
)
def test_real_atif_equals_an_independent_reading(name, expected):
    steps = json.loads((data_dir() / name).read_text())["steps"]
    results = [result for step in steps for result in step.get("observation", {}).get("results", [])]
    outputs = {result.get("source_call_id"): result.get("content") for result in results}
    run = only_run(data_dir() / name)
    assert [(tool, json.loads(given), output) for tool, given, output in calls(run)] == [
        (one["function_name"], one["arguments"], outputs.get(one["tool_call_id"]))
        for step in steps
        for one in step.get("tool_calls", [])
    ]
    metrics = [step["metrics"] for step in steps if "metrics" in step]
    assert tokens(run) == (sum(m["prompt_tokens"] for m in metrics), sum(m["completion_tokens"] for m in metrics))
    assert (len(payloads(run, Step)), len(calls(run)), tokens(run)) == expected
    kept = [one.output for step in payloads(run, Step) for one in (*step.tool_calls, *step.spans) if one.output]
    assert kept == [result["content"] for result in results if "content" in result]


def test_real_swe_agent_equals_an_independent_reading():
    path = data_dir() / "swe-agent" / "pydicom__pydicom-1458.traj"
    record, run = json.loads(path.read_text()), only_run(path)
    steps, stats = record["trajectory"], record["info"]["model_stats"]
    assert calls(run) == [(step["action"].split()[0], step["action"].strip(), step["observation"]) for step in steps]
    assert tokens(run) == (stats["tokens_sent"], stats["tokens_received"]) == (122_612, 1_369)
    assert [step.intent for step in payloads(run, Step)] == [step["thought"].strip() for step in steps]
    assert payloads(run, Step)[0].user_message == record["history"][2]["content"]  # not the demonstration before it
    assert (payloads(run, Started)[0].task, payloads(run, Closed)[0].status) == ("pydicom__pydicom-1458", "completed")


def test_an_atif_result_goes_to_its_call_or_to_none(tmp_path):
    picture = [{"type": "text", "text": "a"}, {"type": "image", "source": {"path": "a.png"}}]
    record = atif(
        acting("a", "b", results=[{"source_call_id": "a", "content": picture}], reasoning_content="Why"),
        acting("c", results=[{"source_call_id": "b", "content": "late"}, {"content": "only"}], message="Next"),
        acting("d", "e", results=[{"content": "one screen"}]),
    )
    run = only_run(write(tmp_path / "t.json", record))
    outputs = {tool: output for tool, _, output in calls(run)}
    assert outputs == {"a": "a\n[image]", "b": "late", "c": "only", "d": None, "e": None}
    steps = payloads(run, Step)
    assert [(step.intent, step.observation) for step in steps] == [("Why", None), ("Next", None), (None, None)]
    assert [(span.type, span.output) for span in steps[2].spans] == [("observation", "one screen")]


def test_sub_agents_and_continuations_share_an_investigation_and_count_once(tmp_path):
    spent, totals = {"prompt_tokens": 5, "completion_tokens": 1}, {"total_prompt_tokens": 700}
    helper = atif(acting("grep"), trajectory_id="h", agent={"name": "helper"}, final_metrics={"total_prompt_tokens": 2})
    step = acting("ask", results=[{"subagent_trajectory_ref": [{"trajectory_id": "h"}]}], metrics=spent)
    write(tmp_path / "t" / "1.json", atif(step, session_id=SESSION, subagent_trajectories=[helper]))
    later = atif(
        {**step, "is_copied_context": True}, acting("ls"), session_id=f"{SESSION}-cont-1", final_metrics=totals
    )
    later["agent"]["extra"] = {"continuation_index": 1}
    write(tmp_path / "t" / "2.json", later)
    runs, problems, _ = read(tmp_path / "t")
    assert problems == []
    assert [([one[0] for one in calls(run)], tokens(run)) for run in runs] == [
        (["ask"], (5, 1)),
        (["grep"], (2, 0)),
        (["ls"], (0, 0)),
    ]
    lead, child, _ = first_events = [run.events[0].event for run in runs]
    assert {event.investigation_id for event in first_events} == {SESSION}
    assert (lead.agent_version, child.agent) == ("2", "helper")
    assert (child.payload.parent_run_id, child.payload.parent_step_id) == (lead.run_id, "step_001")


def test_swe_agent_with_function_calls_a_config_and_a_limit(tmp_path):
    asked = {"role": "assistant", "thought": "", "action": "ls -a", "tool_calls": [call("c1", "bash", '{"c": "ls"}')]}
    config = {"agent": {"model": {"name": "m1"}}, "problem_statement": {"id": "repo-7"}}
    record = swe("ls -a", "# look\ncat x", "", history=[asked], replay_config=json.dumps(config))
    record["trajectory"][0]["execution_time"] = 0.25
    record["info"]["exit_status"] = "submitted (exit_cost)"
    run = only_run(write(tmp_path / "x.traj", record))
    assert calls(run) == [("bash", '{"c":"ls"}', "done"), ("cat", "# look\ncat x", "done")]
    assert payloads(run, Step)[0].tool_calls[0].duration_ms == 250
    (closed,) = payloads(run, Closed)
    assert (run.events[0].event.model, payloads(run, Started)[0].task) == ("m1", "repo-7")
    assert (closed.status, closed.cost) == ("failed", 0.5)
    demonstration = {"history": [asked, {"role": "tool", "content": "x"}]}
    assert calls(only_run(write(tmp_path / "demo.traj", demonstration))) == [("bash", '{"c":"ls"}', "x")]


def test_each_swe_agent_attempt_counts_once(tmp_path):
    record = swe("b", sent=30, attempts=[swe("a", sent=10), swe("b", sent=20)])
    runs, _, _ = read(write(tmp_path / "x.traj", record))
    assert [(calls(run)[0][0], tokens(run)[0]) for run in runs] == [("b", 20), ("a", 10)]
    assert payloads(runs[1], Started)[0].parent_run_id == runs[0].run_id


@pytest.mark.parametrize("record", [atif(acting("é")), swe("é")])
def test_a_byte_order_mark_and_line_ends_change_nothing(tmp_path, record):
    text = "\r\n" + json.dumps(record, indent=1, ensure_ascii=False).replace("\n", "\r\n\r\n")
    clean, saved = write(tmp_path / "a" / "t.traj", record), write(tmp_path / "b" / "t.traj", text.encode("utf-8-sig"))
    assert messages_of([only_run(saved)]) == messages_of([only_run(clean)])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (atif(schema_version="ATIF-v2.0"), "aer reads ATIF-v1.x"),
        (atif(steps=None), "its steps are missing"),
        (atif(acting(), {"source": "robot"}), "step 2: its source is 'robot'"),
        (atif(acting(tool_calls=["ls"])), "step 1: tool call 1 is not an object"),
        (atif(subagent_trajectories=[atif(7)]), "in sub-agent trajectory 1, step 1 is not an object"),
        (swe(trajectory=[{"role": "ai"}]), "step 1 has no action"),
        ('{"trajectory": [{"action": ', "x.traj, line 1"),
    ],
)
def test_a_bad_trajectory_is_named_and_left_out_whole(tmp_path, record, cause):
    runs, problems, _ = read(write(tmp_path / "t" / "x.traj", record).parent)
    assert runs == []
    assert cause in problems[0]
