"""An agent of each real framework, with a scripted model.

A script has one entry for each reply: text, a list of calls, or an exception. Afterwards `schemas` and `results` are
the tools and tool results that the model was last shown.
"""

import json
from uuid import uuid4

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import aer


def call(name, **arguments):
    return name, json.dumps(arguments)


def _next(script):
    """The next reply's text, and its calls as (id, name, arguments)."""
    entry = script.pop(0)
    if isinstance(entry, Exception):
        raise entry
    return (entry, []) if isinstance(entry, str) else ("", [(uuid4().hex, *one) for one in entry])


class ChatModel(BaseChatModel):
    script: list
    model_name: str = "scripted"
    shown: dict = {}
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _stream(self, messages, stop=None, run_manager=None, tools=(), **options):
        self.shown.update(messages=messages, tools=tools)
        text, calls = _next(self.script)
        chunks = [{"id": id, "name": name, "args": given, "index": n} for n, (id, name, given) in enumerate(calls)]
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        yield ChatGenerationChunk(message=AIMessageChunk(text, tool_call_chunks=chunks, usage_metadata=usage))

    def _generate(self, *arguments, **options):
        chunk = next(self._stream(*arguments, **options)).message
        kept = {name: getattr(chunk, name) for name in ("tool_calls", "invalid_tool_calls", "usage_metadata")}
        return ChatResult(generations=[ChatGeneration(message=AIMessage(chunk.content, **kept))])


class LangChain:
    name = "langchain"

    def __init__(self, script, tools=(), name="rca", elicit=False, **options):
        self.model = ChatModel(script=script)
        tools = aer.elicit(tools) if elicit else tools
        self.agent = create_agent(self.model, tools, system_prompt="Be brief.", name=name, **options)

    @property
    def schemas(self):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in self.model.shown["tools"]}

    @property
    def results(self):
        return [message.text for message in self.model.shown["messages"] if message.type == "tool"]

    def _input(self, text, thread):
        return {"messages": text}, {"configurable": {"thread_id": thread}} if thread else None

    def run(self, text="Why?", thread=None):
        return self.agent.invoke(*self._input(text, thread))["messages"][-1].text

    async def arun(self, text="Why?", thread=None):
        return (await self.agent.ainvoke(*self._input(text, thread)))["messages"][-1].text

    async def stream(self, text="Why?", thread=None):
        chunks = self.agent.astream(*self._input(text, thread), stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in chunks if chunk.type != "tool"])


class OpenAIAgents:
    name = "openai-agents"

    def __init__(self, script, tools=(), name="rca", elicit=False, **options):
        def respond(request):
            text, calls = _next(script)
            output = [function_call(name, given, call_id=id) for id, name, given in calls] or [assistant_message(text)]
            return ModelStep(output, agents.Usage(requests=1, input_tokens=10, output_tokens=2, total_tokens=12))

        self.model = ScriptedModel([ModelStep.respond(respond) for _ in script])
        self.model.model = "scripted"
        tools = [tool if isinstance(tool, agents.FunctionTool) else agents.function_tool(tool) for tool in tools]
        self.agent = agents.Agent(name, instructions="Be brief.", model=self.model, tools=tools, **options)
        if elicit:
            aer.elicit(self.agent)

    @property
    def schemas(self):
        return {tool.name: tool.params_json_schema for tool in self.model.last_call.tools}

    @property
    def results(self):
        return [item["output"] for item in self.model.last_call.input if item.get("type") == "function_call_output"]

    @staticmethod
    def config(thread=None):
        return agents.RunConfig(group_id=thread, tracing_disabled=True)

    def run(self, text="Why?", thread=None):
        return agents.Runner.run_sync(self.agent, text, run_config=self.config(thread)).final_output

    async def arun(self, text="Why?", thread=None):
        return (await agents.Runner.run(self.agent, text, run_config=self.config(thread))).final_output

    async def stream(self, text="Why?", thread=None):
        result = agents.Runner.run_streamed(self.agent, text, run_config=self.config(thread))
        async for _ in result.stream_events():
            pass
        return result.final_output


class PydanticAI:
    name = "pydantic-ai"

    def __init__(self, script, tools=(), name="rca", elicit=False, **options):
        def reply(messages, info):
            self.schemas = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
            self.results = [part.content for one in messages for part in one.parts if part.part_kind == "tool-return"]
            return _next(script)

        async def respond(messages, info):
            text, calls = reply(messages, info)
            parts = [pydantic_ai.ToolCallPart(name, given, id) for id, name, given in calls]
            return pydantic_ai.ModelResponse(parts or [pydantic_ai.TextPart(text)])

        async def stream(messages, info):
            text, calls = reply(messages, info)
            yield text or {n: DeltaToolCall(name, given, tool_call_id=id) for n, (id, name, given) in enumerate(calls)}

        model = FunctionModel(respond, stream_function=stream, model_name="scripted")
        self.agent = pydantic_ai.Agent(model, name=name, instructions="Be brief.", tools=tools, **options)
        if elicit:
            aer.elicit(self.agent)

    def run(self, text="Why?", thread=None):
        return self.agent.run_sync(text, conversation_id=thread).output

    async def arun(self, text="Why?", thread=None):
        return (await self.agent.run(text, conversation_id=thread)).output

    async def stream(self, text="Why?", thread=None):
        async with self.agent.run_stream(text, conversation_id=thread) as result:
            return await result.get_output()


FRAMEWORKS = {kind.name: kind for kind in (LangChain, OpenAIAgents, PydanticAI)}
