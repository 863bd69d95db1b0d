"""One chat message, in OpenAI's, Anthropic's or a benchmark's dialect, read into one shape."""

import re
from dataclasses import dataclass, field
from typing import Any

from aer.producers.importers.files.json_text import parse
from aer.producers.importers.outcomes import BadRecord
from aer.producers.importers.scalars import first, mapping
from aer.producers.values import as_text

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
# The Responses API lists these beside its messages, without a role.
_ITEMS = {"function_call": "assistant", "reasoning": "assistant", "function_call_output": "tool"}
_TEXT_BLOCKS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_MEDIA_BLOCKS = ("image", "image_url", "input_image", "input_audio", "audio", "file", "input_file", "document")
_THINKING_OPENS = re.compile(r"<(thinking|think)>")


@dataclass
class Call:
    tool: Any
    input: str | None
    call_id: str | None


@dataclass
class Result:
    """A tool's result. tool and input are set when the message repeats the call that it answers."""

    output: str
    structured: bool
    error: Any
    call_id: str | None
    tool: Any = None
    input: str | None = None


@dataclass
class Message:
    role: str
    raw: dict[str, Any]
    text: str | None = None
    thoughts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def is_message(value: object) -> bool:
    return isinstance(value, dict) and (isinstance(value.get("role"), str) or str(value.get("type")) in _ITEMS)


def read_message(raw: Any) -> Message:
    if not is_message(raw):
        raise BadRecord("is not an object with a role")
    role = _ROLES.get(str(raw.get("role")).strip().lower()) or _ITEMS.get(str(raw.get("type")))
    if role is None:
        raise BadRecord(f"has the role {raw['role']!r:.60}; expected system, developer, user, assistant or tool")
    message = Message(role, raw)
    if role == "tool":
        message.results = [_result(mapping(item)) for item in _listed(raw.get("tool_messages") or raw)]
        return message
    message.text = _read_blocks(raw.get("content") if "role" in raw else [raw], message)
    if message.text is None and isinstance(raw.get("refusal"), str):
        message.text = raw["refusal"]
    message.calls += map(_call, _listed(raw.get("tool_calls") or raw.get("function_call")))
    if role == "assistant":
        message.thoughts = message.thoughts or _reasoning_fields(raw)
        _take_out_thinking(message)
    return message


def text_of(content: object) -> str | None:
    return _read_blocks(content, Message("system", {}))


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _read_blocks(content: object, message: Message) -> str | None:
    if isinstance(content, str):
        return as_text(content) or None
    texts = []
    for block in _listed(content):
        kind = str(mapping(block).get("type"))
        if kind in _TEXT_BLOCKS:
            texts.append(as_text(first(block, "text", "content", "refusal") or ""))
        elif kind in ("thinking", "reasoning"):
            message.thoughts.append(text_of(first(block, "thinking", "text", "content", "summary")) or "")
        elif kind.endswith("tool_use") or kind == "function_call":
            message.calls.append(_call(block))
        elif kind.endswith("tool_result"):
            message.results.append(_result(block))
        elif kind in _MEDIA_BLOCKS:
            texts.append(f"[{kind}]")
        elif kind != "redacted_thinking" and block is not None:
            texts.append(as_text(block))
    return "\n".join(filter(None, texts)) or None


def _call(raw: object) -> Call:
    if not isinstance(raw, dict):
        raise BadRecord("has a tool call that is not an object")
    inner = mapping(raw.get("function") or raw.get("custom")) or raw
    arguments = next((inner[name] for name in ("arguments", "args", "input") if name in inner), None)
    return Call(first(inner, "name", "function"), _arguments(arguments), _id(first(raw, "call_id", "id")))


def _arguments(value: object) -> str | None:
    if isinstance(value, str):
        try:
            parsed = parse(value)
        except ValueError:
            return as_text(value)
        return as_text(parsed if isinstance(parsed, dict | list) else value)
    return None if value is None else as_text(value)


def _result(raw: dict[str, Any]) -> Result:
    content = raw.get("content", raw.get("output"))
    blocks = isinstance(content, list) and any(mapping(b).get("type") in _TEXT_BLOCKS + _MEDIA_BLOCKS for b in content)
    structured = not (blocks or content is None or isinstance(content, str))
    output = as_text(content) if structured else text_of(content) or ""
    error = raw.get("error") or raw.get("is_error") or None
    echo = _call(raw["tool_call"]) if mapping(raw.get("tool_call")) else Call(raw.get("name"), None, None)
    call_id = _id(first(raw, "tool_call_id", "tool_use_id", "call_id", "id")) or echo.call_id
    return Result(output, structured, (output or "error") if error is True else error, call_id, echo.tool, echo.input)


def _id(value: object) -> str | None:
    return None if value is None else as_text(value)


def _reasoning_fields(raw: dict[str, Any]) -> list[str]:
    reply = mapping(raw.get("raw_data"))  # tau2-bench keeps the provider's reply, and the reasoning only there
    for holder in filter(None, (raw, reply, mapping(reply.get("message")))):
        if isinstance(thought := first(holder, "reasoning_content", "reasoning", "thinking"), str):
            return [thought]
        scratch = Message("assistant", {})
        _read_blocks(holder.get("thinking_blocks"), scratch)
        if scratch.thoughts:
            return scratch.thoughts
    return []


def _take_out_thinking(message: Message) -> None:
    text, kept, position = message.text or "", [], 0
    while (opening := _THINKING_OPENS.search(text, position)) and (
        end := text.find(f"</{opening[1]}>", opening.end())
    ) >= 0:
        kept.append(text[position : opening.start()])
        message.thoughts.append(text[opening.end() : end].strip())
        position = end + len(opening[0]) + 1
    if kept:
        message.text = "".join([*kept, text[position:]]).strip() or None
