"""The agents whose runs are pinned. Each argument names one, and they run in turn."""

import json
import sys
from pathlib import Path

import aer
from aer.evaluation import Policy
from aer.profiles import Coding, Deployment, RootCause, Security

LOOKUP = {"tool": "get_order", "input": {"id": 17}, "output": "not found"}


@aer.tool
def df(host):
    return {"/var": "100%"}


def diagnosis():
    """Plans, both ways to record a step, an amendment, a child run and every built-in profile."""
    with aer.start_investigation(
        "INC-1",
        agent="rca",
        agent_version="2.1",
        model="m1",
        prompt_version="p4",
        task="disk-full",
        labels={"team": "storage"},
        trigger={"source": "pager", "reference": "PD-311", "summary": "Writes fail on db1", "severity": "high"},
        authority={"delegated_by": "on-call", "delegation_mechanism": "policy", "permissions_scope": ["ping", "df"]},
        context_snapshot={"retrieval_context": {"sources": [{"type": "runbook", "query": "write errors"}]}},
        system_prompt="Find the cause.",
        tool_definitions=[{"name": "df", "parameters": {"type": "object"}}],
        profile=RootCause(service="db", severity="high"),
    ) as run:
        run.log_plan("Write errors are usually the network", ["ping db1"])
        ping = run.log_step(
            "Rule out the network",
            user_message="Why do writes fail in Zürich? 磁盘 🙂",
            tool_calls=[{"tool": "ping", "input": {"host": "db1", "password": "correct-horse-9"}}],
            tokens={"input": 900, "output": 40},
            cost=0.25,
            duration_ms=12.5,
            attributes={"attempt": 1},
            profile=Security(techniques=["T1071"]),
        )
        run.amend(ping, observation="No loss", results=[{"position": 1, "output": "0% loss"}])
        run.log_plan("The network is fine, so try the disk", ["df db1"], revision_trigger=ping)
        with run.step("Rule out a full disk") as disk:
            disk.observation = f"/var is at {df('db1')['/var']}"
            with disk.tool("ping", {"host": "db2"}) as call:
                call.output = "0% loss"
            disk.inference = "Writes fail for lack of space"
            disk.profile = Coding(files_read=["logrotate.conf"])
        with run.child("disk-checker", permissions_scope=["df"]):
            df("db2")
        run.record_verdict(
            "Log volume filled",
            category="Storage > Disk",
            confidence=0.9,
            evidence_chain=[disk],
            alternatives_rejected=[{"hypothesis": "Network fault", "rejected_by": ping, "reason": "No loss"}],
            affected_components=["db1"],
            profile=Deployment(service="db", decision="hold"),
        )
    aer.assess(run.run_id, "correct", 1, assessor="on-call", reason="Confirmed")


def drafts():
    """Branches, artifacts, a choice and a preference, in a run that is assessed by its investigation's id."""
    with aer.start_investigation("INC-2", agent="writer", model="m1") as run:
        run.log_choice("tone", "plain", 0.7, probabilities={"plain": 0.7, "formal": 0.3}, context={"words": 5})
        run.log_step("Read the incident")
        with run.fork(name="vague") as branch:
            branch.log_step("Write a vague update")
            vague = branch.save_artifact("We had some issues.", name="update", task="Explain the outage")
            branch.reject("It names no cause", score=0.1, evaluator="keywords")
        with run.fork(name="plain") as branch:
            branch.log_step("Write a plain update")
            plain = branch.save_artifact("A certificate expired.", name="update", task="Explain the outage")
            branch.keep("It names the cause", score=0.9, evaluator="keywords")
    aer.prefer(plain, vague, "a", assessor="editor", reason="It says what happened")
    aer.assess("INC-2", "clarity", 4, assessor="editor", reason="Given by investigation id")


def loop():
    """A run that raises an alert and fails."""
    run = aer.start_investigation("INC-3", agent="shop", model="m1")
    for _ in range(3):
        run.log_step("Find the order", tool_calls=[LOOKUP])
    run.close("failed", error="Gave up")


def private():
    with aer.start_investigation("INC-4", agent="rca", model="m1") as run:
        run.log_step("Read the patient's file")


def unfinished():
    """Two runs that stay open until a line comes on standard input. The first is then one call short of a loop."""
    looping = aer.start_investigation("INC-5", agent="refunds", model="m1")
    for _ in range(2):
        looping.log_step("Find the order", tool_calls=[LOOKUP])
    lead = aer.start_investigation("INC-6", agent="lead", model="m1", task="audit", authority={"delegated_by": "cfo"})
    first = lead.log_step("Split the work", tokens={"input": 100, "output": 10})
    Path("handoff.txt").write_text(lead.handoff())
    assert aer.flush(timeout=60)
    print("waiting", flush=True)
    input()
    looping.log_step("Find the order", tool_calls=[LOOKUP])
    looping.close()
    lead.amend(first, inference="Two halves will do")
    with lead.step("Check the disk") as step:
        step.observation = json.dumps(df("db3"))
    lead.record_verdict("All is in order", confidence=0.9, evidence_chain=[first, step])
    lead.close()


def crashed():
    """`pin` tears this run's last event, which leaves a dead letter and a run that never closes."""
    with aer.start_investigation("INC-7", agent="batch", model="m1") as run:
        run.log_step("Start the job")


def dropped():
    """Its one event is dropped, because `pin` gives it a smaller spool than that."""
    aer.start_investigation("INC-8", agent="batch", system_prompt="Be thorough. " * 10_000)


def support():
    for number in (1, 2):
        with aer.start_investigation(f"TICKET-{number}", agent="support", model="m1") as run:
            run.log_step(user_message="Where is my order?", agent_message=f"It left the depot {number} days ago.")


def routed():
    """Choices from which a policy can learn that only hard requests need the large model."""
    router = Policy("router", ["small", "large"], seed=1)
    for number in range(50):
        hard = bool(number % 2)
        with aer.start_investigation(agent="routed") as run:
            choice = router.choose({"hard": hard, "words": number}, run=run)
        aer.assess(run.run_id, "correct", int((choice.option == "large") == hard), assessor="check")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
    aer.flush(timeout=60)
