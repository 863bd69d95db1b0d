"""Finds what was said and done in a span's attributes and events."""

import ast
import warnings
from functools import lru_cache
from typing import Any

from aer.producers.attributes import conventions as names
from aer.producers.attributes.reading import decoded, fields_of, items_of, pick, text, unflattened
from aer.producers.traces.layout import layout_of
from aer.producers.traces.messages import (
    Call,
    Message,
    Result,
    arguments,
    read_call,
    read_messages,
    read_result,
    result_text,
    text_in,
)
from aer.producers.values import as_text

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
_ATTRIBUTE_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion", "gen_ai.client.inference.operation.details")
_MAX_LITERAL = 20_000
_MAX_REMEMBERED = 2**17


class Content:
    """One span's attributes, with those that its GenAI events carry. `others` are those that hold no content."""

    def __init__(self, attributes: dict[str, Any], events: list[Any]) -> None:
        self.attributes = attributes
        self.other_events: list[dict[str, Any]] = []
        self._sent: list[dict[str, Any]] = []
        self._chosen: list[dict[str, Any]] = []
        if events or "events" in attributes:
            self._read_events(events)
        self.layout = layout_of(self.attributes)
        self.others: dict[str, Any] = {}
        self._spelled_out: dict[str, dict[str, Any]] = {}
        numbered = names.any_numbered(self.attributes)
        for name, value in self.attributes.items():
            if name in names.CONTENT:
                continue
            if numbered and (whole := names.content_name(name)):
                self._spelled_out.setdefault(whole, {})[name] = value
            else:
                self.others[name] = value

    @property
    def may_hold_setup(self) -> bool:
        """Whether the span may have a system prompt or tool definitions."""
        layout = self.layout
        return bool(layout.request or layout.system_prompt or layout.tool_definitions or self._spelled_out)

    def _read_events(self, events: list[Any]) -> None:
        logged = map(fields_of, items_of(self.attributes.get("events")))  # older Pydantic AI keeps its events here
        for event in (*map(fields_of, events), *({"name": e.get("event.name"), "attributes": e} for e in logged)):
            name, given = str(event.get("name")), fields_of(event.get("attributes"))
            body = fields_of(given.get("gen_ai.event.content")) or given
            if name in _ATTRIBUTE_EVENTS:
                self.attributes = given | self.attributes
            elif name in _MESSAGE_EVENTS:
                self._sent.append({"role": _MESSAGE_EVENTS[name]} | body)
            elif name == _CHOICE:
                inner = fields_of(body.get("message"))
                whole = not inner.keys().isdisjoint(("role", "content", "tool_calls"))
                self._chosen.append({"role": "assistant"} | body | ({"message": None} | inner if whole else {}))
            elif event.get("name"):
                self.other_events.append(event)

    def prompt(self) -> list[Message]:
        own = names.INPUT_MESSAGES if self._spelled_out else self.layout.input_messages
        return self._messages(own, self._sent, self.layout.input, "user")

    def reply(self) -> list[Message]:
        own = names.OUTPUT_MESSAGES if self._spelled_out else self.layout.output_messages
        messages = self._messages(own, self._chosen, self.layout.output, "assistant")
        if not self.layout.requested_calls:
            return messages
        calls = [call for call in map(read_call, items_of(pick(self.attributes, *names.REQUESTED_CALLS))) if call]
        if calls and not any(message.calls for message in messages):
            words = [] if messages else [text(pick(self.attributes, "ai.response.text", "ai.result.text")) or ""]
            return [*messages, Message("assistant", words, calls=calls)]
        return messages

    def _messages(self, own: tuple[str, ...], events: list[Any], general: tuple[str, ...], role: str) -> list[Message]:
        for name in own:
            if found := _messages_in(self.attributes.get(name) or self.listed(name), role):
                return found
        if not (events or general):
            return []
        return _messages_in(events, role) or _messages_in(pick(self.attributes, *general), role)

    def listed(self, name: str) -> list[Any]:
        """The list that numbered attributes spell out."""
        return unflattened(self._spelled_out[name], name) if name in self._spelled_out else []

    def raw_input(self) -> str | None:
        value = pick(self.attributes, *self.layout.raw_input)
        if value is None:
            return None
        request = fields_of(value)
        plain = pick(request, "prompt", "prompts", "input", "task") or value
        return text(plain[0] if isinstance(plain, list) and len(plain) == 1 else plain)

    def raw_output(self) -> str | None:
        return text(pick(self.attributes, *self.layout.raw_output))

    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = {}
        for name in self.layout.request:
            request |= fields_of(self.attributes[name])
        return request and fields_of(request.get("config")) | request

    def system_prompt(self, request: dict[str, Any]) -> str | None:
        stated = pick(self.attributes, *self.layout.system_prompt)
        stated = stated or pick(request, "system", "system_instruction", "systemInstruction", "instructions")
        return None if stated is None else text_in(stated)

    def tool_definitions(self, request: dict[str, Any]) -> str | None:
        for name in names.TOOL_DEFINITIONS if self._spelled_out else self.layout.tool_definitions:
            given = self.attributes.get(name) or None
            read = _remembered_definitions if isinstance(given, str) and len(given) <= _MAX_REMEMBERED else _definitions
            if tools := read(given) or _definitions(self.listed(name)):
                return tools
        tools = pick(request, "tools", "functions", "function_tools")
        return as_text(tools) if tools else None

    def tool_call(self, span_name: str) -> tuple[Call, Result | None]:
        given = pick(self.attributes, *self.layout.tool_input)
        if given is None and self._sent:
            given = self._sent[-1].get("content")
        if given is None and (asked := [call for message in self.prompt() for call in message.calls]):
            given = asked[-1].input
        if given is None and "target" in self.attributes:  # elsewhere than in BeeAI this is the tool's schema
            given = self.attributes.get("tool.parameters")
        result = self._tool_result()
        tool = pick(self.attributes, *self.layout.tool_name) or span_name.removeprefix("execute_tool ") or "(missing)"
        call_id = text(pick(self.attributes, *self.layout.call_id)) or (result.call_id if result else None)
        return Call(as_text(tool), arguments(_bare_arguments(given)), call_id), result

    def _tool_result(self) -> Result | None:
        value = pick(self.attributes, *self.layout.tool_output)
        if value is None and self._chosen:
            return Result(None, result_text(decoded(pick(self._chosen[-1], "message", "content"))), None, False)
        if value is None:
            empty = Result(None, "", None, False) if "" in map(self.attributes.get, names.TOOL_OUTPUT) else None
            return next((result for message in self.reply() for result in message.results), empty)
        # Only these names matter below, perhaps with a letter escaped. Most results need not be parsed.
        if isinstance(value, str) and not ("tool_call_id" in value or "isError" in value or "u00" in value):
            return Result(None, as_text(value), None, False)
        outer = fields_of(value)
        inner = fields_of(outer.get("output")) or outer
        for holder in (inner, fields_of(inner.get("kwargs")), fields_of(inner.get("data"))):
            if "tool_call_id" in holder and "content" in holder:  # LangChain's ToolMessage
                return read_result(holder)
        return Result(None, as_text(value), None, outer.get("isError") is True)


def _messages_in(source: object, role: str) -> list[Message]:
    """The messages in a value, or none at all unless one of them holds something."""
    found = read_messages(source, role) if source else []
    for message in found:
        if message.texts or message.calls or message.results or message.thoughts:
            return found
    return []


def _definitions(given: object) -> str | None:
    return as_text([_definition(tool) for tool in tools]) if (tools := items_of(given)) else None


_remembered_definitions = lru_cache(maxsize=32)(_definitions)  # an agent sends the same ones with every call


def _definition(tool: object) -> object:
    fields = fields_of(tool)
    if schema := fields_of(fields.get("tool")).get("json_schema"):
        return decoded(schema)
    return fields | {"parameters": decoded(fields["parameters"])} if "parameters" in fields else fields or tool


def _bare_arguments(given: object) -> object:
    """Takes off what a framework wraps round a tool's arguments."""
    fields = fields_of(given)
    if "input_str" in fields:
        return _literal(fields.get("inputs") or fields["input_str"])
    if "args" in fields and "kwargs" in fields and not fields["args"]:
        return _literal(fields["kwargs"])
    if len(fields) == 1 and isinstance(inner := _literal(fields.get("input")), dict):
        return inner
    return fields or _literal(given)


def _literal(value: object) -> object:
    """Parses arguments that are JSON, or that are written as Python prints them, as LangChain's are."""
    if not (isinstance(value, str) and value.startswith("{'") and len(value) <= _MAX_LITERAL):
        return decoded(value)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
