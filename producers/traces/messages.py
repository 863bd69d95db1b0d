"""Chat messages as spans hold them, in any provider's or framework's dialect. What is not understood stays text."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aer.producers.attributes.reading import decoded, fields_of, items_of, pick, table_text, text
from aer.producers.values import as_text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_CALLS = ("tool_call", "tool-call", "tool_use", "server_tool_use", "function_call", "custom_tool_call", "function")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_BARE_CALLS = ("tool.name", "toolName")
_BOXED_CALLS = ("function_call", "functionCall", "toolUse", "tool_call")
_BOXED_RESULTS = ("function_response", "functionResponse", "toolResult")
_IDS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "audio", "file", "input_file", "document", "blob", "uri")
# Requests, responses and graph states, by the field that leads to their messages.
_ENVELOPES = (
    *("messages", "contents", "choices", "candidates", "generations", "message", "output", "input"),
    *("inputs", "outputs", "kwargs", "update"),
)
_BESIDE_CONTENT = {
    *("additional_kwargs", "tool_calls", "toolCalls", "function_call", "function_call_name"),
    *("reasoning_content", "reasoning"),
}
_MAX_NESTING = 8
_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
NOT_CAPTURED = "[not captured: "


class Call(NamedTuple):
    tool: str
    input: str | None
    call_id: str | None


class Result(NamedTuple):
    tool: str | None
    output: str
    call_id: str | None
    failed: bool


@dataclass(slots=True)
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    @property
    def text(self) -> str | None:
        return "\n".join([words for words in self.texts if words and not words.startswith(NOT_CAPTURED)]) or None


def read_messages(value: object, role: str, depth: int = 0) -> list[Message]:
    """The messages anywhere in a request, a response or a list. role is for those that name none."""
    if isinstance(value, str):
        value = decoded(value)
    if depth > _MAX_NESTING or not isinstance(value, (dict, list)):
        return []
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            return [_message({"content": value[1]}, _ROLES[value[0]])]
        return [message for item in value for message in read_messages(item, role, depth + 1)]
    if "lc" in value and isinstance(path := value.get("id"), list) and path:  # serialised by LangChain
        value = {"type": path[-1]} | fields_of(value.get("kwargs"))
    if named := _role(value):
        return [_message(fields_of(value.get("data")) or value, named)]
    if value.get("type") in (*_CALLS, "reasoning") or not value.keys().isdisjoint(_BARE_CALLS):
        return [_message({"content": [value]}, "assistant")]
    if value.get("type") in _RESULTS:
        return [_message({"content": [value]}, "tool")]
    for name in _ENVELOPES:
        if name in value and (found := read_messages(value[name], role, depth + 1)):
            return found
    if "parts" in fields_of(value.get("content")):
        return read_messages(value["content"], role, depth + 1)
    if pick(value, "parts", "content", "contents", "tool_calls", "toolCalls") or ("text" in value and depth > 1):
        return [_message(value, role)]
    return []


def text_in(content: object) -> str | None:
    """The text of a system prompt or the like, whether plain or in parts."""
    holder = fields_of(content) if not isinstance(content, str) else {}
    return _message(holder if "parts" in holder else {"content": content}, "system").text


def read_call(raw: object) -> Call | None:
    outer = fields_of(raw)
    outer = fields_of(outer.get("tool_call")) or outer
    inner = fields_of(outer.get("function") or outer.get("custom")) or outer
    name = pick(inner, "name", "toolName", "tool_name", "tool.name")
    given = _first(inner, "arguments", "args", "input", "tool.args")
    is_definition = given is None and ("parameters" in inner or "description" in inner)
    return None if name is None or is_definition else Call(as_text(name), arguments(given), text(pick(outer, *_IDS)))


def arguments(value: object) -> str | None:
    """A call's arguments as text: compact JSON if they are JSON, as the chat importers store them."""
    value = decoded(value)
    return table_text(value) if isinstance(value, dict) else text(value)


def read_result(raw: dict[str, Any]) -> Result:
    content = _first(raw, "response", "result", "output", "content", "contents")
    failed = raw.get("status") == "error" or pick(raw, "is_error", "isError") is True
    return Result(text(pick(raw, "name", "toolName")), result_text(content), text(pick(raw, *_IDS)), failed)


def result_text(content: object) -> str:
    """A tool's result as text. One made only of text blocks is their text."""
    blocks = [fields_of(block) for block in content] if isinstance(content, list) else []
    blocks = [fields_of(block.get("message_content")) or block for block in blocks]
    if blocks and all(isinstance(block.get("text"), str) and block.keys() <= {"type", "text"} for block in blocks):
        return as_text("\n".join(block["text"] for block in blocks))
    return text(content) or ""


def _first(raw: dict[str, Any], *names: str) -> Any:
    """The value of the first of these names that is there. Unlike `pick`, it takes an empty value."""
    for name in names:
        if name in raw:
            return raw[name]
    return None


def _role(raw: dict[str, Any]) -> str | None:
    if isinstance(role := raw.get("role"), str):
        return _ROLES.get(role) or _ROLES.get(role.lower().rpartition(".")[2])
    kind = raw.get("type")
    if isinstance(kind, str) and ("content" in raw or "data" in raw or "tool_calls" in raw):
        return _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    return None


def _message(raw: dict[str, Any], role: str) -> Message:
    message = Message(role)
    content = pick(raw, "parts", "content", "contents", "blocks", "text", "message", "refusal")
    blocks = _blocks(content)
    if role == "tool" and not any(_is_result(block) for block in blocks):
        if "function" not in fields_of(content) or pick(raw, *_IDS):  # Langfuse lists definitions as tool messages
            message.results.append(read_result({**raw, "content": content}))
        return message
    for block in blocks:
        _read_block(block, message)
    if _BESIDE_CONTENT.isdisjoint(raw):
        return message
    extra = fields_of(raw.get("additional_kwargs"))
    listed = raw.get("tool_calls") or raw.get("toolCalls") or raw.get("function_call") or extra.get("tool_calls")
    if "function_call_name" in raw:
        listed = listed or {"name": raw["function_call_name"], "arguments": raw.get("function_call_arguments_json")}
    # LangChain lists a call here and again among the provider's blocks, where streaming leaves it without arguments.
    message.calls = [call for call in map(read_call, items_of(listed)) if call] or message.calls
    if not message.thoughts and isinstance(thought := pick(raw | extra, "reasoning_content", "reasoning"), str):
        message.thoughts.append(as_text(thought))
    return message


def _blocks(content: object) -> list[Any]:
    """A message's content as a list of blocks.

    Text is taken for a list of blocks only if each is plainly one: an answer may be JSON too.
    """
    if not isinstance(content, str):
        return items_of(content)
    parsed = decoded(content)
    return parsed if isinstance(parsed, list) and parsed and all(map(_is_block, parsed)) else [content]


def _is_block(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    typed = block.get("type") in (*_CALLS, *_RESULTS, *_MEDIA, "text", "thinking", "reasoning", "input_text")
    return typed or (
        len(block) == 1 and next(iter(block)) in (*_BOXED_CALLS, *_BOXED_RESULTS, "text", "reasoningContent")
    )


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and (block.get("type") in _RESULTS or bool(pick(block, *_BOXED_RESULTS)))


def _read_block(block: object, message: Message) -> None:
    if not isinstance(block, dict):
        message.texts.append(text(block) or "")
        return
    block = fields_of(block.get("message_content")) or block
    kind, words = block.get("type"), pick(block, "text", "content", "thinking", "refusal")
    if kind == "text" and len(block) == 2 and words is not None:  # by far the commonest
        message.texts.append(as_text(words))
    elif _is_result(block):
        message.results.append(read_result(fields_of(pick(block, *_BOXED_RESULTS)) or block))
    elif kind in _CALLS or pick(block, *_BARE_CALLS) or pick(block, *_BOXED_CALLS):
        message.calls += filter(None, [read_call(pick(block, *_BOXED_CALLS) or block)])
    elif kind in ("thinking", "reasoning") or block.get("thought") is True:
        parts = items_of(words) if isinstance(words, list) else [words] if words else items_of(block.get("summary"))
        message.thoughts += [as_text(part.get("text", "") if isinstance(part, dict) else part) for part in parts]
    elif "reasoningContent" in block:
        message.thoughts.append(
            text(fields_of(fields_of(block["reasoningContent"]).get("reasoningText")).get("text")) or ""
        )
    elif kind in _MEDIA or pick(block, "inline_data", "inlineData", "image"):
        message.texts.append(f"[{kind or 'media'}]")
    elif words is not None:
        message.texts.append(as_text(words))
    elif kind not in ("text", "redacted_thinking") and "text" not in block:
        message.texts.append(as_text(block))


def same_arguments(given: str | None) -> str | None:
    """A form that is equal for equal arguments, whatever the order of their names."""
    parsed = decoded(given)
    return _sorted_json(parsed) if isinstance(parsed, dict) else given
