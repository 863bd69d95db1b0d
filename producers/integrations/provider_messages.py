"""Reads replies and conversations of Chat Completions, the Responses API and Anthropic, as SDK objects or dicts."""

from collections.abc import Mapping
from typing import Any, Literal

from aer.producers.eliciting.definitions import as_dict
from aer.producers.integrations.exchanges import Ask, Prompt, Reply, Result, paragraphs

Dialect = Literal["chat", "responses", "anthropic"]
Item = Mapping[str, Any]


def read_reply(response: Any) -> tuple[Dialect, Reply]:
    """Reads a reply from a whole response, its message, or its list of items or blocks."""
    whole: Any = {"output": response} if isinstance(response, list | tuple) else as_dict(response)
    if not isinstance(whole, Mapping) or whole.keys().isdisjoint(
        ("choices", "output", "content", "role", "tool_calls")
    ):
        raise TypeError(
            f"expected a model's response or message, not {type(response).__name__}; for a stream, pass the final one"
        )
    message = next((as_dict(choice.get("message")) or {} for choice in _items(whole.get("choices"))), whole)
    items = [*_items(message.get("output")), *_items(message.get("content"))]
    kinds = {item.get("type") for item in items}
    outputs = {item.get("tool_use_id"): item.get("content") for item in items if "tool_use_id" in item}
    asks = [*map(_chat_call, _items(message.get("tool_calls"))), *filter(None, (_call(it, outputs) for it in items))]
    thoughts = [
        item.get("thinking") or _text(item.get("summary")) or _text(item.get("content"))
        for item in items
        if item.get("type") in ("thinking", "reasoning")
    ]
    spoken = [_text(item.get("content")) if item.get("type") == "message" else _text([item]) for item in items]
    content = message.get("content")
    reply = Reply(
        text=paragraphs([content, *spoken, message.get("refusal")]),
        thinking=paragraphs([*thoughts, message.get("reasoning_content")]),
        asks=asks,
        tokens=read_usage(as_dict(whole.get("usage"))),
        model=whole.get("model"),
    )
    return "anthropic" if "tool_use" in kinds else "responses" if "function_call" in kinds else "chat", reply


def read_history(messages: Any) -> Prompt:
    """Reads the prompt from a conversation. The reply that is being read may already be at the end of `messages`."""
    if isinstance(messages, str):
        return Prompt(messages)
    prompt, said = Prompt(), list[str | None]()
    at_end = True
    for message in map(as_dict, reversed(list(messages))):
        if not isinstance(message, Mapping) or message.get("role") in ("system", "developer"):
            continue
        if message.get("role") == "tool":
            prompt.results.insert(0, Result(message.get("tool_call_id"), message.get("content")))
        elif str(message.get("type")).endswith("_call_output"):
            prompt.results.insert(0, Result(message.get("call_id"), message.get("output")))
        elif message.get("role") == "user":
            said.insert(0, _text(message.get("content")))
            prompt.results[:0] = [
                Result(block.get("tool_use_id"), block.get("content"), bool(block.get("is_error")))
                for block in _items(message.get("content"))
                if block.get("type") == "tool_result"
            ]
        elif at_end:
            continue
        else:
            prompt.has_past = True
            break
        at_end = False
    prompt.user_message = paragraphs(said)
    prompt.has_past |= bool(prompt.results)
    return prompt


def _items(value: object) -> list[Item]:
    items = map(as_dict, value) if isinstance(value, list | tuple) else ()
    return [item for item in items if isinstance(item, Mapping)]


def _text(content: object) -> str | None:
    if isinstance(content, str):
        return content
    return paragraphs([block.get("text") or block.get("refusal") for block in _items(content)])


def _chat_call(call: Item) -> Ask:
    inner = as_dict(call.get("function") or call.get("custom")) or {}
    arguments = inner.get("arguments", inner.get("input"))
    return Ask(call.get("id"), str(inner.get("name") or "(unnamed)"), arguments, not call.get("custom"))


def _call(item: Item, outputs: Mapping[Any, Any]) -> Ask | None:
    kind = str(item.get("type"))
    if not kind.endswith(("_call", "tool_use")):
        return None
    call_id = item.get("call_id") or item.get("id")
    arguments = next((item[key] for key in ("arguments", "input", "action", "operation", "code") if key in item), None)
    name = str(item.get("name") or kind.removesuffix("_call"))
    return Ask(
        call_id, name, arguments, kind in ("function_call", "tool_use"), item.get("output", outputs.get(call_id))
    )


def read_usage(usage: object) -> dict[str, int] | None:
    """Reads a provider's token counts. Anthropic counts cached input apart; OpenAI does not."""
    counts = {name: n for name, n in usage.items() if isinstance(n, int)} if isinstance(usage, Mapping) else {}
    if counts.keys().isdisjoint(("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")):
        return None
    read = sum(counts.get(f"{kind}input_tokens", 0) for kind in ("", "cache_read_", "cache_creation_"))
    written = counts.get("output_tokens", 0)
    return {"input": counts.get("prompt_tokens", read), "output": counts.get("completion_tokens", written)}
