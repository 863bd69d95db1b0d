"""Reads LangChain's messages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import LLMResult

from aer.producers.eliciting.definitions import offered
from aer.producers.eliciting.questions import Added
from aer.producers.integrations.exchanges import Ask, Prompt, Reply, Result, paragraphs
from aer.producers.integrations.langchain.tools import elicited
from aer.producers.integrations.provider_messages import read_usage


def read_prompt(messages: Sequence[BaseMessage], parameters: Mapping[str, Any], metadata: Mapping[str, Any]) -> Prompt:
    spoke = next((n for n in range(len(messages), 0, -1) if isinstance(messages[n - 1], AIMessage)), 0)
    tools = parameters.get("tools")
    tools = tools if isinstance(tools, list) else None
    return Prompt(
        user_message=paragraphs([message.text for message in messages[spoke:] if isinstance(message, HumanMessage)]),
        results=[result_of(message) for message in messages[spoke:] if isinstance(message, ToolMessage)],
        has_past=spoke > 0,
        model=metadata.get("ls_model_name") or parameters.get("model") or parameters.get("model_name"),
        system_prompt=paragraphs([message.text for message in messages if isinstance(message, SystemMessage)]),
        tool_definitions=tools,
        offer=offered(tools or []) or dict(elicited),
    )


def read_reply(response: LLMResult) -> Reply:
    generation = next((one for candidates in response.generations for one in candidates), None)
    message = getattr(generation, "message", None)
    if not isinstance(message, AIMessage):
        usage = (response.llm_output or {}).get("token_usage")
        return Reply(text=generation.text if generation else None, tokens=read_usage(usage))
    calls: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
    used = message.usage_metadata
    return Reply(
        text=str(message.text) or None,
        thinking=paragraphs([block.get("reasoning") for block in message.content_blocks]),
        asks=[Ask(call.get("id"), call.get("name") or "(unnamed)", call.get("args")) for call in calls],
        tokens={"input": used["input_tokens"], "output": used["output_tokens"]} if used else None,
        model=message.response_metadata.get("model_name"),
    )


def repair_plan_and_verdict_calls(response: LLMResult, offer: Mapping[str, Added]) -> None:
    """Mends malformed plan and verdict calls.

    A reply whose only call is not valid JSON ends an agent, which a plan or verdict must never do.
    """
    for message in (getattr(one, "message", None) for candidates in response.generations for one in candidates):
        if isinstance(message, AIMessage):
            for call in list(message.invalid_tool_calls):
                if (name := call["name"]) and offer.get(name, Added()).role != "tool":
                    message.invalid_tool_calls.remove(call)
                    message.tool_calls.append({"type": "tool_call", "id": call["id"], "name": name, "args": {}})


def result_of(message: ToolMessage) -> Result:
    return Result(message.tool_call_id, message.content, message.status == "error")


def tool_messages(output: object) -> Iterator[ToolMessage]:
    """The tool messages in what a tool or node returned: a message, a state update, a Command, or a list of them."""
    if isinstance(output, ToolMessage):
        yield output
    elif isinstance(output, list):
        for item in output:
            yield from tool_messages(item)
    elif isinstance(update := output if isinstance(output, dict) else getattr(output, "update", None), dict):
        yield from tool_messages(update.get("messages"))
