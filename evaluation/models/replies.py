"""Reading a model's reply. What is malformed is named in `faults`, and the rest is kept."""

from typing import Any

from pydantic import ValidationError

from aer.evaluation.models.chat import AskedCall, ModelError, Reply
from aer.producers.importers.chats.messages import read_message
from aer.producers.importers.chats.replies import read_reply
from aer.producers.importers.chats.steps import tokens_of
from aer.producers.importers.files.json_text import parse
from aer.producers.importers.outcomes import BadRecord
from aer.producers.importers.scalars import first, mapping, number
from aer.producers.values import as_text
from aer.schemas.fields import MAX_NAME_CHARS
from aer.schemas.parts import Tokens

UNNAMED = "(unnamed)"


def reply_of(body: str) -> Reply:
    """Reads a response's body as a reply. Raises `ModelError` if there is no message in it at all."""
    try:
        whole = parse(body)
    except ValueError:
        whole = body  # server-sent events, perhaps
    choices = mapping(whole).get("choices")
    choice = mapping(choices[0]) if isinstance(choices, list) and choices else {}
    if isinstance(choice.get("message"), dict):
        choice["message"]["role"] = "assistant"  # some servers leave it out
    try:
        raw, error = read_reply({"body": whole})
        if raw is None or error:
            raise BadRecord(error)
        asked = raw.get("tool_calls") or []
        asked = asked if isinstance(asked, list) else [asked]
        message = read_message({**raw, "tool_calls": [call for call in asked if isinstance(call, dict)]})
    except (BadRecord, AttributeError, TypeError) as error:
        raise ModelError(f"the reply is not a chat message: {error}") from None
    calls = tuple(
        AskedCall(call.call_id or "", as_text(call.tool or UNNAMED)[:MAX_NAME_CHARS], call.input or "{}")
        for call in message.calls
    )
    ending = choice.get("finish_reason") or raw.get("stop_reason")
    faults = {
        "a tool call was not an object": not all(isinstance(call, dict) for call in asked),
        "a tool call had no name": any(call.tool == UNNAMED for call in calls),
        "a tool call's arguments were not a JSON object": not all(_is_object(call.arguments) for call in calls),
        "the reply was cut off at the token limit": ending in ("length", "max_tokens"),
        "the reply was stopped by the provider's filter": ending in ("content_filter", "refusal"),
        "the reply was empty": not (message.text or calls),
    }
    cost = number(first(mapping(raw.get("usage")), "cost"))  # gateways state it
    return Reply(
        message.text,
        calls,
        _tokens(raw.get("usage")),
        cost if cost is not None and cost >= 0 else None,
        faults=tuple(fault for fault, found in faults.items() if found),
    )


def _is_object(text: str) -> bool:
    try:
        return isinstance(parse(text), dict)
    except ValueError:
        return False


def _tokens(usage: Any) -> Tokens | None:
    try:
        return Tokens(**counts) if (counts := tokens_of(usage)) else None
    except ValidationError:
        return None
