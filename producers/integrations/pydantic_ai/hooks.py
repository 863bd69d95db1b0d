"""Records Pydantic AI, through a capability that is added to every run."""

from typing import Any

from pydantic_ai import Agent, ApprovalRequired, CallDeferred, DeferredToolRequests, RunContext
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from aer.producers.eliciting.definitions import offered
from aer.producers.eliciting.questions import added_to
from aer.producers.integrations.calls import Call
from aer.producers.integrations.exchanges import Ask, Prompt, Reply, Result, paragraphs
from aer.producers.integrations.invocation import Defaults, Invocation, Request
from aer.producers.integrations.patches import Function, Patches
from aer.producers.integrations.pydantic_ai.tools import Eliciting, choices_of
from aer.producers.sdk.mistakes import never_raises
from aer.producers.values import as_text

_patches = Patches()
_defaults: Defaults | None = None


def install(defaults: Defaults) -> None:
    global _defaults
    _defaults = defaults
    _patches.wrap(Agent, "iter", _iter, "runs")  # every way of running an agent goes through it


def uninstall() -> None:
    global _defaults
    _defaults = None
    _patches.undo()


def _iter(original: Function) -> Function:
    def iter(self: Agent[Any, Any], *args: Any, **options: Any) -> Any:
        if _defaults is not None:
            recording = _Recording(self, _defaults)
            eliciting = [Eliciting(self, recording.tags)] if choices_of(self) else []
            options["capabilities"] = [*(options.get("capabilities") or ()), recording, *eliciting]
        return original(self, *args, **options)

    return iter


class _Recording(AbstractCapability[Any]):
    def __init__(self, agent: Agent[Any, Any], defaults: Defaults) -> None:
        self._agent, self._defaults = agent, defaults
        self._invocation = Invocation("pydantic-ai", defaults)

    def tags(self) -> dict[str | None, str]:
        return self._invocation.tags()

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        invocation = Invocation(self._agent.name or "pydantic-ai", self._defaults, ctx.conversation_id)
        self._invocation = invocation
        try:
            result = await handler()
        except BaseException as error:
            invocation.end(error)
            raise
        invocation.interrupted = isinstance(result.output, DeferredToolRequests)
        invocation.end()
        return result

    async def wrap_model_request(self, ctx: RunContext[Any], *, request_context: Any, handler: Any) -> Any:
        request = self._ask(request_context)
        try:
            response = await handler(request_context)
        except BaseException as error:
            self._replied(request, request_context, error)
            raise
        self._replied(request, request_context, response)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: parts.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        if (recorded := self._start(call, tool_def)) is None:
            return await handler(args)
        try:
            result = await handler(args)
        except (ApprovalRequired, CallDeferred):
            recorded.leave()
            raise
        except BaseException as error:
            recorded.end(error=error)
            raise
        recorded.end(result.return_value if isinstance(result, parts.ToolReturn) else result)
        return result

    @never_raises(None)
    def _ask(self, context: ModelRequestContext) -> Request | None:
        return self._invocation.ask_model(_read_prompt(context))

    @never_raises(None)
    def _replied(self, request: Request | None, context: ModelRequestContext, outcome: Any) -> None:
        if request is not None:
            reply = Reply(error=outcome) if isinstance(outcome, BaseException) else _read_reply(outcome, context)
            self._invocation.model_replied(request, reply)

    @never_raises(None)
    def _start(self, part: parts.ToolCallPart, tool: Any) -> Call | None:
        added = added_to(tool.description, tool.parameters_json_schema)
        if call := self._invocation.start_tool(Ask(part.tool_call_id, part.tool_name, part.args), added):
            call.enter()
        return call


def _read_prompt(context: ModelRequestContext) -> Prompt:
    messages, parameters = context.messages, context.model_request_parameters
    spoke = next((n for n in range(len(messages), 0, -1) if isinstance(messages[n - 1], parts.ModelResponse)), 0)
    new = [part for message in messages[spoke:] for part in message.parts]
    said = [part.content for part in new if isinstance(part, parts.UserPromptPart)]
    system = [part.content for part in messages[0].parts if isinstance(part, parts.SystemPromptPart)]
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
        for tool in parameters.function_tools
    ]
    return Prompt(
        user_message=paragraphs([text for one in said for text in ([one] if isinstance(one, str) else one)]),
        results=list(filter(None, map(_result, new))),
        has_past=spoke > 0,
        model=context.model.model_name,
        system_prompt=paragraphs([*system, getattr(messages[-1], "instructions", None)]),
        tool_definitions=tools or None,
        offer=offered(tools),
    )


def _result(part: object) -> Result | None:
    if isinstance(part, parts.RetryPromptPart):
        return Result(part.tool_call_id, part.content, failed=True) if part.tool_name else None
    if isinstance(part, parts.ToolReturnPart):
        return Result(part.tool_call_id, part.content, part.outcome != "success")
    return None


def _read_reply(response: parts.ModelResponse, context: ModelRequestContext) -> Reply:
    """Reads a model's response.

    A call to an output tool is how the model gives a structured answer, so it is recorded as what it said.
    """
    answers = {tool.name for tool in context.model_request_parameters.output_tools}
    calls = [part for part in response.parts if isinstance(part, parts.BaseToolCallPart)]
    native = {part.tool_call_id: part.content for part in response.parts if isinstance(part, parts.BaseToolReturnPart)}
    return Reply(
        text=paragraphs([response.text, *(as_text(call.args) for call in calls if call.tool_name in answers)]),
        thinking=response.thinking,
        asks=[
            Ask(call.tool_call_id, call.tool_name, call.args, output=native.get(call.tool_call_id))
            for call in calls
            if call.tool_name not in answers
        ],
        tokens={"input": response.usage.input_tokens, "output": response.usage.output_tokens},
        model=response.model_name,
    )
