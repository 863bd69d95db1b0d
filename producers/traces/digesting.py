"""Reduces one span to its digest, without looking at any other."""

import re
from typing import Any

from pydantic import TypeAdapter

from aer.producers.repair import as_name
from aer.producers.traces import conventions as names
from aer.producers.traces.content import Content
from aer.producers.traces.digest import CallDigest, SpanDigest, Texts, Turn
from aer.producers.traces.layout import Layout, layout_of
from aer.producers.traces.loose import amount, decoded, fields_of, items_of, pick, table_text, text
from aer.producers.traces.messages import NOT_CAPTURED, Call, Message, Result, same_arguments
from aer.producers.values import as_text, clean, describe
from aer.schemas.events import Span
from aer.schemas.hashing import sha256

# What a framework puts in these places is often its whole state, once more for every span.
_AGENT_CHARS = 16_000
_CHAIN_CHARS = 2_000
_ATTRIBUTE_CHARS = 1_000
_MAX_EVENTS = 20
_MAX_SAID = 50
_MAX_CALLS = 1_000
_PHASE = re.compile(r"((?:agent|backend|tool)\..+)\.(start|success|error|retry|finish|update|partial_update)-\d+")
_ON_THE_STEP = frozenset((*names.REASONING, *names.VERDICT))
_DIGEST = TypeAdapter(SpanDigest)
_THINKING = re.compile(r"\s*<(thinking|think)>(.*?)</\1>", re.DOTALL)


def digest_of(span: Span) -> tuple[SpanDigest, Texts]:
    texts = Texts()
    fields: dict[str, Any] = {
        "span_id": clean(span.span_id),
        "parent_id": as_name(span.parent_span_id),
        "name": as_name(span.name) or "",
        "start": span.started_at,
        "end": span.ended_at,
        "error": texts.put(text(span.error)),
    }
    try:
        _read(span, fields, texts)
        digest = SpanDigest(**fields)
    except Exception as error:  # a span of a shape nobody foresaw must not stop its trace, or the stream
        fields["attributes"] = texts.put(as_text({"aer.unread": describe(error)[:200]}))
        digest = SpanDigest(**fields)
        texts = Texts({ref: texts[ref] for ref in digest.refs()})
    digest.size = len(_DIGEST.serializer.to_json(digest, exclude_defaults=True)) + len(digest.span_id) + 16
    return digest, texts


def _read(span: Span, fields: dict[str, Any], texts: Texts) -> None:
    content = Content(fields_of(span.attributes), items_of(span.events))
    attributes, layout = content.attributes, content.layout
    kind = fields["type"] = names.type_of(span.name, attributes)
    if layout.has_usage:
        fields["tokens"], fields["cost"] = _usage(attributes, layout)
    fields["facts"] = _facts(fields_of(span.resource) | attributes)
    if layout.own:
        reported = (name for name in layout.own if pick(attributes, name) is not None)
        fields["stated"] = {name: texts.put(as_text(attributes[name])) for name in reported}
    fields["attributes"] = texts.put(_other_attributes(span, content))
    if span.error == "error":
        fields["error"] = texts.put(_error(content))
    if kind != "tool":
        fields["model"] = as_name(pick(attributes, *layout.model))
    if phase := _PHASE.fullmatch(fields["name"]):  # BeeAI gives each moment of a call its own span
        fields["phase"] = (as_name(phase[1]), phase[2])
    if kind == "tool":
        fields["call"] = _call(*content.tool_call(phase[1].rpartition(".")[2] if phase else span.name), texts)
    elif kind == "model":
        fields |= _model_call(content, texts)
    elif kind == "retriever":
        found = content.raw_output() or text(content.listed("retrieval.documents") or None)
        fields |= {"input": texts.put(content.raw_input()), "output": texts.put(found)}
    else:
        fields |= _container(content, texts, _AGENT_CHARS if kind == "agent" else _CHAIN_CHARS)
    if kind in ("agent", "model"):
        request = content.request()
        fields["tools"] = texts.put(content.tool_definitions(request))
        fields["system"] = fields.get("system") or texts.put(content.system_prompt(request))
    if layout.agent_name:
        fields["agent"] = as_name(pick(attributes, *(names.AGENT_NAME if kind == "agent" else names.AGENT_NAME[:1])))


def _facts(stated: dict[str, Any]) -> dict[str, str]:
    return {fact: name for fact, keys in layout_of(stated).run_facts if (name := as_name(pick(stated, *keys)))}


def _usage(attributes: dict[str, Any], layout: Layout) -> tuple[tuple[int, int] | None, float | None]:
    usage = fields_of(pick(attributes, *layout.usage))
    read = _count(*map(attributes.get, layout.tokens_in), pick(usage, "input", "input_tokens"))
    written = _count(*map(attributes.get, layout.tokens_out), pick(usage, "output", "output_tokens"))
    cost = amount(pick(attributes, *layout.cost))
    cost = cost or amount(sum(amount(attributes[name]) or 0 for name in layout.cost_parts))
    return (read, written) if read or written else None, cost or None


def _count(*stated: object) -> int:
    return int(next(filter(None, map(amount, stated)), 0))


def _error(content: Content) -> str:
    """For a span whose status says only that it failed."""
    raised = [fields_of(event.get("attributes")) for event in content.other_events if event["name"] == "exception"]
    detail = [
        as_text(raised[-1][key]) for key in ("exception.type", "exception.message") if raised and raised[-1].get(key)
    ]
    return ": ".join(detail) or text(pick(content.attributes, "error.message", "error.type")) or "error"


def _other_attributes(span: Span, content: Content) -> str | None:
    kept = _briefly(content.others)
    if events := content.other_events:
        kept["otel.events"] = [{**event, "attributes": _of_event(event)} for event in events[:_MAX_EVENTS]]
    if len(events) > _MAX_EVENTS:
        kept["otel.events_left_out"] = len(events) - _MAX_EVENTS
    if links := items_of(span.links):
        kept["otel.links"] = links
    return table_text(kept) if kept else None


def _of_event(event: dict[str, Any]) -> dict[str, Any]:
    given = fields_of(event.get("attributes"))
    return _briefly({name: value for name, value in given.items() if names.content_name(name) is None})


def _briefly(attributes: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in attributes.items():
        if name not in _ON_THE_STEP:
            long = isinstance(value, (str, list, dict)) and len(whole := as_text(value)) > _ATTRIBUTE_CHARS
            kept[name] = (scratch := Texts()).read(scratch.put(whole, _ATTRIBUTE_CHARS)) if long else value
    return kept


def _call(call: Call | None, result: Result | None, texts: Texts) -> CallDigest:
    digest = CallDigest()
    if result:
        digest.tool, digest.call_id = as_name(result.tool), as_name(result.call_id)
        digest.output, digest.failed = texts.put(result.output), result.failed
    if call:
        digest.tool, digest.call_id, digest.input = as_name(call.tool), as_name(call.call_id), texts.put(call.input)
        digest.likeness = None if call.input is None else sha256(same_arguments(call.input) or "")[:12]
    return digest


def _model_call(content: Content, texts: Texts) -> dict[str, Any]:
    prompt, reply = content.prompt(), [message for message in content.reply() if message.role != "user"]
    if not prompt and (raw := content.raw_input()) and isinstance(decoded(raw), str) and not _is_broken(raw):
        prompt = [Message("user", [raw])]
    if not reply and (raw := content.raw_output()) and not _is_broken(raw):
        reply = [] if fields_of(raw).keys() & {"choices", "candidates", "usage"} else [Message("assistant", [raw])]
    if not prompt:
        return {"results": _results(reply, texts), "reply": _turn(reply, texts)}
    own = [position for position, message in enumerate(prompt) if message.role == "assistant"]
    first = last = own[-1] + 1 if own else 0
    # The Responses API splits one turn into items: reasoning, then text, then each call.
    while first and prompt[first - 1].role == "assistant" and (first == last or not prompt[first].text):
        first -= 1
    said = [words for message in prompt[last:] if message.role == "user" and (words := message.text)]
    system = [message.text for message in prompt[: own[0] if own else None] if message.role == "system"]
    return {
        "system": texts.put("\n\n".join(filter(None, system)) or None),
        "turns": len(own),
        "echo": _turn(prompt[first:last], texts),
        "said": [texts.put(words) for words in said[-_MAX_SAID:]],
        "results": _results(prompt[last:] + reply, texts),
        "reply": _turn(reply, texts),
    }


def _results(messages: list[Message], texts: Texts) -> list[CallDigest]:
    results = [result for message in messages for result in message.results]
    return [_call(None, result, texts) for result in results[:_MAX_CALLS]]


def _is_broken(raw: str) -> bool:
    """JSON that a length limit cut, or the mark of a capture mode. Neither is anyone's words."""
    return raw.startswith(("[{", '{"', NOT_CAPTURED)) and isinstance(decoded(raw), str)


def _turn(messages: list[Message], texts: Texts) -> Turn | None:
    if not messages:
        return None
    spoken, thoughts, calls = [], [], []
    for message in messages:
        if words := message.text:
            spoken.append(words)
        thoughts += message.thoughts
        calls += message.calls
    words = ("" if len(spoken) > 20 else "\n").join(spoken)  # so many are the pieces of a stream
    if thinking := _THINKING.match(words):
        thoughts, words = [*thoughts, thinking[2].strip()], words[thinking.end() :].strip()
    return Turn(
        text=texts.put(words or None),
        thought=texts.put("\n\n".join(filter(str.strip, thoughts)) or None),
        calls=[_call(call, None, texts) for call in calls[:_MAX_CALLS]],
    )


def _container(content: Content, texts: Texts, limit: int) -> dict[str, Any]:
    """An agent or chain is given and returns whole conversations, of which the last words are kept."""
    prompt, reply = content.prompt(), content.reply()
    asked = next((message.text for message in reversed(prompt) if message.role == "user" and message.text), None)
    return {
        "input": texts.put(asked if prompt else content.raw_input(), limit),
        "output": texts.put(reply[-1].text if reply else content.raw_output(), limit),
    }
