"""Reduces one span to its digest, without looking at any other."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from aer.producers.attributes import conventions as names
from aer.producers.attributes.reading import amount, decoded, fields_of, items_of, pick, table_text, text
from aer.producers.otlp.spans import DROPPED
from aer.producers.repair import as_name
from aer.producers.traces.content import Content
from aer.producers.traces.digest import CallDigest, Ref, SpanDigest, Texts, Turn
from aer.producers.traces.layout import Layout, layout_of
from aer.producers.traces.messages import NOT_CAPTURED, Call, Message, Result, same_arguments
from aer.producers.values import as_text, clean, describe
from aer.schemas.digests import sha256
from aer.schemas.events import Span

# What a framework puts in these places is often its whole state, once more for every span.
_AGENT_CHARS = 16_000
_CHAIN_CHARS = 2_000
_ATTRIBUTE_CHARS = 1_000
_SURELY_BRIEF = _ATTRIBUTE_CHARS // 6  # even if each character is written as its escape
_MAX_EVENTS = 20
_MAX_SAID = 50
_MAX_CALLS = 1_000
_MAX_REMEMBERED = 4_096  # characters
_PHASE = re.compile(r"((?:agent|backend|tool)\..+)\.(start|success|error|retry|finish|update|partial_update)-\d+")
_ON_THE_STEP = frozenset((*names.REASONING, *names.VERDICT))
_DIGEST = TypeAdapter(SpanDigest)
_THINKING = re.compile(r"\s*<(thinking|think)>(.*?)</\1>", re.DOTALL)


def digest_of(span: Span) -> tuple[SpanDigest, Texts]:
    texts = Texts()
    digest = SpanDigest(clean(span.span_id), as_name(span.parent_span_id), as_name(span.name) or "")
    digest.start, digest.end = span.started_at, span.ended_at
    if span.error is not None:
        digest.error = texts.put(clean(span.error))
    try:
        _read(span, digest, texts)
    except Exception as error:  # a span of a shape nobody foresaw must not stop its trace, or the stream
        digest.attributes = texts.put(as_text({"aer.unread": describe(error)[:200]}))
        digest.incomplete = True
        texts = Texts({ref: texts[ref] for ref in digest.refs()})
    stored = _DIGEST.serializer.to_json(digest, exclude_none=True, exclude_defaults=True)
    digest.size = len(stored) + len(digest.span_id) + 16
    return digest, texts


def _read(span: Span, digest: SpanDigest, texts: Texts) -> None:
    content = Content(fields_of(_parsed(span.attributes)), items_of(_parsed(span.events)))
    attributes, layout = content.attributes, content.layout
    kind = digest.type = names.type_of(span.name, attributes)
    if layout.has_usage:
        digest.tokens, digest.cost = _usage(attributes, layout)
    if layout.run_facts or len(span.resource or "") > _MAX_REMEMBERED:
        digest.facts = _facts(fields_of(span.resource) | attributes)
    else:
        digest.facts = _facts_of_resource(span.resource)
    if layout.own:
        reported = [name for name in layout.own if attributes[name] not in (None, "")]
        digest.stated = {name: texts.ref(as_text(attributes[name])) for name in reported}
    if span.error == "error":
        digest.error = texts.put(_error(content))
    if layout.model and kind != "tool":
        digest.model = as_name(pick(attributes, *layout.model))
    if phase := "-" in digest.name and _PHASE.fullmatch(digest.name):  # BeeAI gives each moment of a call its own span
        digest.phase = (phase[1], phase[2])
    if kind == "tool":
        digest.call = _call(*content.tool_call(phase[1].rpartition(".")[2] if phase else span.name), texts)
    elif kind == "model":
        _read_model_call(content, digest, texts)
    elif kind == "retriever":
        found = content.raw_output() or text(content.listed("retrieval.documents") or None)
        digest.input, digest.output = texts.put(content.raw_input()), texts.put(found)
    else:
        digest.input, digest.output = _last_words(content, texts, _AGENT_CHARS if kind == "agent" else _CHAIN_CHARS)
    if kind in ("agent", "model") and content.may_hold_setup:
        request = content.request()
        digest.tools = texts.put(content.tool_definitions(request))
        digest.system = digest.system or texts.put(content.system_prompt(request))
    if layout.agent_name:
        digest.agent = as_name(pick(attributes, *(names.AGENT_NAME if kind == "agent" else names.AGENT_NAME[:1])))
    digest.attributes = texts.put(_other_attributes(span, content))
    if not attributes.keys().isdisjoint(DROPPED):
        of_attributes, of_events, of_links = (int(amount(attributes.get(name)) or 0) for name in DROPPED)
        digest.dropped = of_attributes + of_events + of_links
        lacks_totals = kind == "model" and not (digest.tokens and digest.reply)
        may_be_a_call = kind == "other" and of_attributes > 0  # its type may be among them
        digest.incomplete = may_be_a_call or (lacks_totals and of_attributes + of_events > 0)


def _parsed(stored: str | None) -> object:
    """Parses a span's stored JSON. Raises ValueError if it was cut to fit an event, or is too long to parse."""
    if isinstance(value := decoded(stored), str):
        raise ValueError("its attributes or events are over the size limit")
    return value


def _facts(stated: dict[str, Any]) -> dict[str, str]:
    return {fact: name for fact, keys in layout_of(stated).run_facts if (name := as_name(pick(stated, *keys)))}


@lru_cache(maxsize=64)
def _facts_of_resource(resource: str | None) -> dict[str, str]:
    return _facts(fields_of(resource))


def _usage(attributes: dict[str, Any], layout: Layout) -> tuple[tuple[int, int] | None, float | None]:
    read, written = _count(map(attributes.get, layout.tokens_in)), _count(map(attributes.get, layout.tokens_out))
    if layout.usage:
        usage = fields_of(pick(attributes, *layout.usage))
        read = read or _count([pick(usage, "input", "input_tokens")])
        written = written or _count([pick(usage, "output", "output_tokens")])
    cost = amount(pick(attributes, *layout.cost))
    if layout.cost_parts and not cost:
        cost = amount(sum(amount(attributes[name]) or 0 for name in layout.cost_parts))
    return (int(read), int(written)) if read >= 1 or written >= 1 else None, cost or None


def _count(stated: Iterable[object]) -> float:
    return next(filter(None, map(amount, stated)), 0)


def _error(content: Content) -> str:
    """The error of a span whose status says only that it failed, from its events and attributes."""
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
    if links := span.links is not None and items_of(span.links):
        kept["otel.links"] = links
    return table_text(kept) if kept else None


def _of_event(event: dict[str, Any]) -> dict[str, Any]:
    given = fields_of(event.get("attributes"))
    return _briefly({name: value for name, value in given.items() if names.content_name(name) is None})


def _briefly(attributes: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in attributes.items():
        if name not in _ON_THE_STEP:
            kept[name] = value if type(value) is str and len(value) < _SURELY_BRIEF else _brief(value)
    return kept


def _brief(value: object) -> object:
    long = isinstance(value, (str, list, dict)) and len(whole := as_text(value)) > _ATTRIBUTE_CHARS
    return (scratch := Texts()).read(scratch.put(whole, _ATTRIBUTE_CHARS)) if long else value


def _call(call: Call | None, result: Result | None, texts: Texts) -> CallDigest:
    digest = CallDigest()
    if result:
        digest.tool, digest.call_id = as_name(result.tool), as_name(result.call_id)
        digest.output, digest.failed = texts.put(result.output), result.failed
    if call:
        digest.tool, digest.call_id, digest.input = as_name(call.tool), as_name(call.call_id), texts.put(call.input)
        if call.input is not None:
            digest.likeness = (_remembered_likeness if len(call.input) <= _MAX_REMEMBERED else _likeness)(call.input)
    return digest


def _likeness(arguments: str) -> str:
    return sha256(same_arguments(arguments) or "")[:12]


_remembered_likeness = lru_cache(maxsize=64)(_likeness)  # a call is in a reply, its own span and the next prompt


def _read_model_call(content: Content, digest: SpanDigest, texts: Texts) -> None:
    prompt, reply = content.prompt(), [message for message in content.reply() if message.role != "user"]
    if not prompt and (raw := content.raw_input()) and isinstance(decoded(raw), str) and not _is_broken(raw):
        prompt = [Message("user", [raw])]
    if not reply and (raw := content.raw_output()) and not raw.startswith(NOT_CAPTURED):
        if _is_broken(raw):
            content.others["aer.reply_cut"] = True
        elif not fields_of(raw).keys() & {"choices", "candidates", "usage"}:
            reply = [Message("assistant", [raw])]
    if not prompt:
        digest.results, digest.reply = _results(reply, content, texts), _turn(reply, texts)
        return
    own = [position for position, message in enumerate(prompt) if message.role == "assistant"]
    first = last = own[-1] + 1 if own else 0
    # The Responses API splits one turn into items: reasoning, then text, then each call.
    while first and prompt[first - 1].role == "assistant" and (first == last or not prompt[first].text):
        first -= 1
    said = [words for message in prompt[last:] if message.role == "user" and (words := message.text)]
    system = [message.text for message in prompt[: own[0] if own else None] if message.role == "system"]
    echo, results = _turn(prompt[first:last], texts), _results(prompt[last:] + reply, content, texts)
    digest.echo, digest.results, digest.reply = echo, results, _turn(reply, texts)
    digest.system, digest.turns = texts.put("\n\n".join(filter(None, system)) or None), len(own)
    digest.said = [*map(texts.ref, said[-_MAX_SAID:])]
    if len(said) > _MAX_SAID:
        content.others["aer.messages_left_out"] = len(said) - _MAX_SAID


def _results(messages: list[Message], content: Content, texts: Texts) -> list[CallDigest]:
    results = [result for message in messages for result in message.results]
    if len(results) > _MAX_CALLS:
        content.others["aer.results_left_out"] = len(results) - _MAX_CALLS
    return [_call(None, result, texts) for result in results[:_MAX_CALLS]] if results else []


def _is_broken(raw: str) -> bool:
    """Whether a text is JSON that a length limit cut, or the mark of a capture mode. Neither is anyone's words."""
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
        calls_left_out=max(len(calls) - _MAX_CALLS, 0),
    )


def _last_words(content: Content, texts: Texts, limit: int) -> tuple[Ref | None, Ref | None]:
    """An agent's or chain's input and output.

    It is given and returns whole conversations, of which the last words are kept.
    """
    prompt, reply = content.prompt(), content.reply()
    asked = next((message.text for message in reversed(prompt) if message.role == "user" and message.text), None)
    given, returned = asked if prompt else content.raw_input(), reply[-1].text if reply else content.raw_output()
    return texts.put(given, limit), texts.put(returned, limit)
