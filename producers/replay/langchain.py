"""Keeps LangChain's tools from running. Arguments are still validated, and callbacks and middleware still run."""

import sys
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage

from aer.producers.eliciting.questions import added_to
from aer.producers.integrations.patches import Function
from aer.producers.replay import replay_context
from aer.producers.replay.restoring import RecordedError, raised, value_of
from aer.producers.replay.stand_ins import guard, live_call, recorded_call

# Their tools change the graph's state and nothing else.
_STATE_TOOLS = ("langchain.agents.middleware.todo", "langgraph_supervisor.handoff", "langgraph_swarm.handoff")


def _is_harmless(tool: Any) -> bool:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return (
        getattr(function, "__module__", None) in _STATE_TOOLS
        or added_to(tool.description, None).role != "tool"
        or (tool.metadata or {}).get("aer_replay") == "run"
    )


def _input(tool: Any, given: Any) -> Any:
    return tool._filter_injected_args(given) if isinstance(given, Mapping) else given


def _hollow(tool: Any, given: Any, call_id: str | None) -> Any:
    """A copy of the tool whose calls go through the replay. Attempts share the tool itself."""

    def run(*_: Any, **__: Any) -> Any:
        call = recorded_call(tool.name, _input(tool, given))
        if call.error is None:
            return value_of(call)
        if call.output is None and (failure := raised(call.error)) is not None:
            raise failure
        if call_id is None:
            raise RecordedError(call.error)
        return ToolMessage(call.output or call.error, tool_call_id=call_id, name=tool.name, status="error")

    async def arun(*_: Any, **__: Any) -> Any:
        return run()

    copy = tool.model_copy(update={"response_format": "content"})
    vars(copy).update(_run=run, _arun=arun)
    return copy


def _run(original: Function) -> Function:
    def run(tool: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        if replay_context.outside is None or _is_harmless(tool):
            return original(tool, tool_input, *args, **options)
        if replay_context.mocking():
            return original(_hollow(tool, tool_input, options.get("tool_call_id")), tool_input, *args, **options)
        with live_call(tool.name, _input(tool, tool_input), "langchain") as call:
            output = original(tool, tool_input, *args, **options)
            call.output = output.content if isinstance(output, ToolMessage) else output
            return output

    return run


def _arun(original: Function) -> Function:
    async def arun(tool: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        if replay_context.outside is None or _is_harmless(tool):
            return await original(tool, tool_input, *args, **options)
        if replay_context.mocking():
            return await original(_hollow(tool, tool_input, options.get("tool_call_id")), tool_input, *args, **options)
        with live_call(tool.name, _input(tool, tool_input), "langchain") as call:
            output = await original(tool, tool_input, *args, **options)
            call.output = output.content if isinstance(output, ToolMessage) else output
            return output

    return arun


# This runs at the end of that module's own import, when its package cannot be imported from yet.
_base = sys.modules["langchain_core.tools.base"].BaseTool
guard(_base, "run", _run)
guard(_base, "arun", _arun)
