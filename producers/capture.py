"""How much raw tool data an event keeps: all of it, its beginning, or only its digest."""

import json
from typing import Any, Literal

from aer.producers.traces.conventions import is_content
from aer.producers.values import as_text
from aer.schemas.hashing import sha256

Capture = Literal["full", "truncated", "hash"]
_HOLDERS = ("tool_calls", "results", "spans")


def cut(datum: dict[str, Any], path: str, text: str, keep: int) -> str:
    """The first `keep` bytes and a note of the whole, which is also listed in the event's cuts."""
    data, digest = text.encode(), sha256(text)
    datum["cuts"].append({"path": path[-100:], "size": len(data), "sha256": digest})
    return f"{data[:keep].decode(errors='ignore')}… [cut: {len(data)} bytes, sha256 {digest}]"


def reduce_raw_data(datum: dict[str, Any], limit: int | None) -> None:
    """Cuts raw text to `limit` bytes, or with None leaves its digest."""
    payload = datum["payload"]
    for holder in _HOLDERS:
        for position, call in enumerate(payload.get(holder, ())):
            _reduce_call(datum, f"{holder}.{position}", call, limit)
    if payload["kind"] == "span":
        _reduce_span(datum, limit)
    elif payload["kind"] == "artifact":
        _reduce_artifact(datum, limit)
    elif any(f'"{holder}' in (payload.get("attributes") or "") for holder in _HOLDERS):
        _reduce_attributes(datum, limit)


def _reduce_call(datum: dict[str, Any], path: str, call: dict[str, Any], limit: int | None) -> None:
    # An error stays, as it says what went wrong, unless it is a second copy of the output.
    if call.get("error") and call["error"] == call.get("output"):
        call["error"] = _reduced(datum, f"{path}.error", call["error"], limit)
    for name in ("input", "output"):
        if call.get(name) is None:
            continue
        if limit is None:
            call[name], call[f"{name}_digest"] = None, sha256(as_text(call[name]))
        else:
            call[name] = _reduced(datum, f"{path}.{name}", call[name], limit)


def _reduced(datum: dict[str, Any], path: str, value: Any, limit: int | None) -> Any:
    text = as_text(value)
    if limit is None:
        return f"[not captured: sha256 {sha256(text)}]"
    return cut(datum, path, text, limit) if len(text.encode()) > limit else value


def _reduce_artifact(datum: dict[str, Any], limit: int | None) -> None:
    payload = datum["payload"]
    for holder, name in ((payload, "content"), (payload, "task"), (payload["branching"] or {}, "reason")):
        if holder.get(name) is not None:
            path = name if holder is payload else f"branching.{name}"
            holder[name] = _reduced(datum, path, holder[name], limit)
    if (choice := payload["choice"]) and choice["context"] is not None:
        try:
            context = json.loads(choice["context"])
        except (ValueError, RecursionError):
            context = choice["context"]
        if not isinstance(context, dict):
            choice["context"] = _reduced(datum, "choice.context", choice["context"], limit)
            return
        for key, value in context.items():  # it stays an object, with its numbers, so a policy can still learn
            if isinstance(value, str | list | dict):
                context[key] = _reduced(datum, f"choice.context.{key}", value, limit)
        choice["context"] = as_text(context)


def _reduce_span(datum: dict[str, Any], limit: int | None) -> None:
    """A received span's prompts and messages go with its tool data, since they repeat it."""
    payload = datum["payload"]
    for name in ("attributes", "events"):
        try:
            parsed = json.loads(payload[name] or "null")
        except ValueError:  # redaction has withheld it
            continue
        tables = [event.get("attributes") for event in parsed] if isinstance(parsed, list) else [parsed]
        for table in (table for table in tables if isinstance(table, dict)):
            for key in filter(is_content, table):
                table[key] = _reduced(datum, f"{name}.{key}", table[key], limit)
            payload[name] = as_text(parsed)


def _reduce_attributes(datum: dict[str, Any], limit: int | None) -> None:
    """Tool data that was set aside as invalid, and the spans after an imported run's last step."""
    payload = datum["payload"]
    try:
        attributes = json.loads(payload["attributes"])
    except (ValueError, RecursionError):
        return
    if not isinstance(attributes, dict):
        return
    before = as_text(attributes)
    if isinstance(invalid := attributes.get("invalid"), dict):
        for path, value in invalid.items():
            if value is not None and path.partition(".")[0] in _HOLDERS:
                invalid[path] = _reduced(datum, f"attributes.invalid.{path}", value, limit)
    if payload["kind"] == "closed" and isinstance(spans := attributes.get("spans"), list):
        for position, span in enumerate(spans):
            if isinstance(span, dict):
                _reduce_call(datum, f"attributes.spans.{position}", span, limit)
    if (after := as_text(attributes)) != before:
        payload["attributes"] = after
