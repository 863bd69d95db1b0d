"""Agents of the real frameworks, with scripted models, replayed. Every real tool leaves a mark in `ran`."""

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.tools import StructuredTool, ToolException
from openai.types.responses.response_output_item import LocalShellCall
from pydantic import BaseModel

import aer
from aer.producers.capture import NOT_RECORDED
from tests.evaluation.replay.test_own_agent import calls, ran, recorded, replayed, stopped
from tests.producers.integrations.conftest import offline  # noqa: F401
from tests.producers.integrations.scripted import FRAMEWORKS, LangChain, OpenAIAgents, PydanticAI, call


@pytest.fixture(params=FRAMEWORKS)
def scripted(request):
    aer.instrument(request.param)
    return FRAMEWORKS[request.param]


def df(host: str) -> dict:
    """Shows disk use."""
    ran.append(host)
    return {host: "full"}


def agent_of(scripted, *hosts, way="run", made=None):
    def agent(request):
        one = scripted([[call("df", host=host) for host in hosts], "It is the disk."], [df])
        (made if made is not None else []).append(one)
        return getattr(one, way)(request)

    return agent


@pytest.mark.parametrize("way", ["run", "stream"])
def test_a_frameworks_run_is_the_replay_and_stops_where_the_record_does(scripted, aer_events, way):
    made = []
    agent_of(scripted, "db1", "db2", made=made)("Why?")
    source = recorded(aer_events)
    run = replayed(agent_of(scripted, "db2", "db1", way=way, made=made), source)
    assert (run.error, run.agent, run.model, run.answer) == (None, "rca", "scripted", "It is the disk.")
    assert (len(run.steps), sorted(calls(run))) == (2, calls(source))
    assert made[1].results == made[0].results[::-1]
    left = replayed(agent_of(scripted, "db3", way=way), source)
    assert calls(left) == [("df", '{"host":"db3"}', None, NOT_RECORDED)]
    assert (stopped(left), ran) == (("completed", "unanswered"), [])
    assert {(event.run_id, event.origin) for event in aer_events} == {(run.run_id, "replay"), (left.run_id, "replay")}


@pytest.mark.parametrize("instrumented", [True, False])
def test_live_records_each_call_once_and_mock_needs_no_instrumenting(scripted, aer_events, instrumented):
    agent_of(scripted, "db1")("Why?")
    source = recorded(aer_events)
    if not instrumented:
        aer.uninstrument()
    for live, marks in ((True, ["db1"]), (False, [])):
        ran.clear()
        run = replayed(agent_of(scripted, "db1", way="arun"), source, live=live)
        assert (ran, [one[:2] for one in calls(run)], run.answer) == (marks, [calls(source)[0][:2]], source.answer)


def test_plans_and_verdicts_still_work_over_two_turns(scripted, aer_events):
    def agent(request):
        script = [[call("record_plan", rationale="Disks")], [call("df", host=request, intent="Look")]]
        script += [[call("record_verdict", summary=f"{request} is full")], "Done."]
        return scripted(script, [df], elicit=True).run(request)

    with aer.start_investigation(agent="rca"):
        agent("db1"), agent("db2")
    source = recorded(aer_events)
    run = replayed(agent, source)
    assert (ran, calls(run), len(run.plans), run.answer) == ([], calls(source), 2, "db2 is full")
    assert [step.user_message for step in run.steps] == [step.user_message for step in source.steps]


def test_the_model_hears_a_recorded_error_as_it_did(scripted, aer_events):
    def ssh(host: str) -> str:
        """Connects."""
        ran.append(host)
        raise {LangChain: ToolException, PydanticAI: pydantic_ai.exceptions.ToolFailed}.get(scripted, OSError)("down")

    made = []

    def agent(request):
        tool = StructuredTool.from_function(ssh, handle_tool_error=True) if scripted is LangChain else ssh
        made.append(scripted([[call("ssh", host="db1")], "It is down."], [tool]))
        return made[-1].run(request)

    agent("Why?")
    source = recorded(aer_events)
    run = replayed(agent, source)
    assert (ran, calls(run), made[1].results) == ([], calls(source), made[0].results)
    assert "down" in run.tool_calls[0].error


def test_a_to_do_list_and_a_tool_that_is_marked_harmless_run(aer_events):
    def agent(todo):
        script = [[call("write_todos", todos=[{"content": todo, "status": "pending"}]), call("df", host="a")], "Ok"]
        tool = StructuredTool.from_function(df, metadata={"aer_replay": "run"})
        return LangChain(script, [tool], middleware=[TodoListMiddleware()]).agent.invoke({"messages": todo})

    aer.instrument("langchain")
    agent("Look")
    run = replayed(lambda: agent("Another"), recorded(aer_events))
    assert (run.plans[0].steps_intended, run.answer, len(run.steps), ran) == (["Another"], "Ok", 2, ["a"])


def test_a_hand_off_is_a_child_answered_by_the_sources(aer_events):
    def agent(request):
        disks = OpenAIAgents([[call("df", host="db1")], "Full."], [df], name="disks")
        return OpenAIAgents([[call("transfer_to_disks")]], handoffs=[disks.agent]).run(request)

    aer.instrument("openai-agents")
    agent("Why?")
    source = recorded(aer_events)
    run = replayed(agent, source)
    assert (ran, run.answer, calls(run.children[0])) == ([], "Full.", calls(source.children[0]))


def test_a_local_shell_is_never_run(aer_events):
    async def agent():
        action = {"type": "exec", "command": ["true"], "env": {}}
        asked = LocalShellCall(id="1", call_id="1", action=action, status="completed", type="local_shell_call")
        one = agents.Agent("rca", model=ScriptedModel([ModelStep([asked])]), tools=[agents.LocalShellTool(ran.append)])
        await agents.Runner.run(one, "Why?", run_config=OpenAIAgents.config())

    aer.start_investigation(agent="rca").close()
    run = replayed(agent, recorded(aer_events))
    assert (ran, calls(run)) == ([], [("local_shell", None, None, NOT_RECORDED)])


def test_structured_output_is_the_answer(aer_events):
    class Finding(BaseModel):
        host: str

    def agent(request):
        script = [[call("df", host="db1")], [call("final_result", host="db1")]]
        return PydanticAI(script, [df], output_type=Finding).agent.run_sync(request)

    aer.instrument("pydantic-ai")
    agent("Why?")
    run = replayed(agent, recorded(aer_events))
    assert (ran, Finding.model_validate_json(run.answer), len(run.steps)) == ([], Finding(host="db1"), 2)
