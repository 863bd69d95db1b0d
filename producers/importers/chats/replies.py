"""The assistant message in an API response, whether it came whole or as server-sent events."""

from collections import defaultdict
from typing import Any, NamedTuple

from aer.producers.importers.files.json_text import parse
from aer.producers.importers.outcomes import BadRecord
from aer.producers.importers.scalars import first, mapping
from aer.producers.values import as_text

_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Reply(NamedTuple):
    message: dict[str, Any] | None
    error: str | None


def body_of(side: object) -> Any:
    """The body of a request or response. A log may hold the body alone, and may hold it as text."""
    body = side.get("body", side) if isinstance(side, dict) else side
    try:
        return parse(body) if isinstance(body, str) else body
    except ValueError:
        return body


def read_reply(response: object) -> Reply:
    body = body_of(response)
    status = first(mapping(response), "status_code", "status")
    if isinstance(status, int) and status >= 400:
        return Reply(None, f"HTTP {status}: {_error_text(body)}")
    if not body:
        return Reply(None, "the request got no response")
    if isinstance(body, str):
        return _streamed(body)
    if mapping(body).get("error"):
        return Reply(None, _error_text(body))
    if isinstance(choices := mapping(body).get("choices"), list) and choices:
        body = {
            **{k: body.get(k) for k in ("model", "usage", "created")},
            **mapping(mapping(choices[0]).get("message")),
        }
    if "role" not in mapping(body):
        raise BadRecord("its response holds neither a message nor an error")
    return Reply(body, None)


def _error_text(body: object) -> str:
    error = mapping(body).get("error") or body
    return as_text(mapping(error).get("message") or error)


def _streamed(text: str) -> Reply:
    events = []
    for line in text.split("\n"):
        if line.startswith("data:"):
            try:
                events.append(mapping(parse(line[5:])))
            except ValueError:  # the closing [DONE], or a last line that was cut
                continue
    if not events:
        raise BadRecord("its response is neither JSON nor server-sent events")
    message, finished = _openai_stream(events) if "choices" in events[0] else _anthropic_stream(events)
    error = next((_error_text(event) for event in events if event.get("error")), None)
    return Reply(message, error or (None if finished else "the response stream stops before its end"))


def _anthropic_stream(events: list[dict[str, Any]]) -> tuple[dict[str, Any] | None, bool]:
    message: dict[str, Any] = {}
    blocks: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    pieces: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in events:
        index, delta = str(event.get("index")), mapping(event.get("delta"))
        message.update(mapping(event.get("message")))
        if "content_block" in event:
            blocks[index] = mapping(event["content_block"])
        if (name := _DELTAS.get(str(delta.get("type")))) and delta.get(name):
            pieces[index, name].append(as_text(delta[name]))
        counts = {name: count for name, count in mapping(event.get("usage")).items() if count is not None}
        if counts:
            message["usage"] = {**mapping(message.get("usage")), **counts}
    for (index, name), texts in pieces.items():
        blocks[index]["input" if name == "partial_json" else name] = "".join(texts)
    finished = any(event.get("type") == "message_stop" for event in events)
    return {**message, "role": "assistant", "content": list(blocks.values())} if message else None, finished


def _openai_stream(events: list[dict[str, Any]]) -> tuple[dict[str, Any] | None, bool]:
    message: dict[str, Any] = {"role": "assistant"}
    texts: defaultdict[str, list[str]] = defaultdict(list)
    calls: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"arguments": ""})
    finished = False
    for event in events:
        message.update({name: event[name] for name in ("model", "usage", "created") if event.get(name)})
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            finished = finished or bool(choice.get("finish_reason"))
            delta = mapping(choice.get("delta"))
            for name in ("content", "reasoning_content", "refusal"):
                texts[name].append(delta.get(name) or "")
            for part in delta.get("tool_calls") or ():
                call, function = calls[str(part.get("index"))], mapping(part.get("function"))
                call.update(id=call.get("id") or part.get("id"), name=call.get("name") or function.get("name"))
                call["arguments"] += function.get("arguments") or ""
    joined = {name: "".join(parts) or None for name, parts in texts.items()}
    return {**message, **joined, "tool_calls": list(calls.values())}, finished
