"""Keeps Pydantic AI's tools from running, whichever toolset they come from. Validation and hooks still run."""

from copy import copy
from types import SimpleNamespace
from typing import Any

from pydantic_ai import ModelRetry, ToolReturn
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.tool_manager import ToolManager

from aer.producers.eliciting.questions import added_to, as_object
from aer.producers.integrations.patches import Function
from aer.producers.replay import replay_context
from aer.producers.replay.restoring import raised, value_of
from aer.producers.replay.stand_ins import guard, live_call, recorded_call

# The record has the framework's wrapper of what the tool raised.
_WRAPPED = {"ToolRetryError": ModelRetry, "ModelRetry": ModelRetry, "ToolFailedError": ToolFailed}


def _is_harmless(tool: Any) -> bool:
    return (
        tool.kind == "output"
        or tool.tool_kind in ("tool-search", "capability-load")
        or added_to(tool.description, None).role != "tool"
        or (tool.metadata or {}).get("aer_replay") == "run"
    )


def _execute(original: Function) -> Function:
    async def execute(manager: Any, validated: Any, **options: Any) -> Any:
        if replay_context.outside is None or _is_harmless(tool := validated.tool.tool_def):
            return await original(manager, validated, **options)
        name = validated.call.tool_name
        input = added_to(None, tool.parameters_json_schema).strip(as_object(validated.call.args))
        if replay_context.mocking():
            hollow = copy(manager)
            hollow.toolset = SimpleNamespace(call_tool=lambda *_: _answer(name, input))
            return await original(hollow, validated, **options)
        with live_call(name, input, "pydantic-ai") as call:
            output = await original(manager, validated, **options)
            call.output = output.return_value if isinstance(output, ToolReturn) else output
            return output

    return execute


async def _answer(name: str, input: Any) -> Any:
    call = recorded_call(name, input)
    if call.error is None:
        return value_of(call)
    kind, _, message = call.error.partition(": ")
    if kind in _WRAPPED:
        raise _WRAPPED[kind](message)
    raise (call.output is None and raised(call.error)) or ToolFailed(call.output or call.error)


guard(ToolManager, "_raw_execute", _execute)
