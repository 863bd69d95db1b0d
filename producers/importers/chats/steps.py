"""Turns a conversation into steps: one for each assistant message, with its calls matched to their results."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from aer.producers.importers.chats.messages import Call, Message, Result, read_message
from aer.producers.importers.files.json_text import parse
from aer.producers.importers.outcomes import BadRecord
from aer.producers.importers.scalars import first, mapping, number
from aer.producers.thoughts import THINKING_TOOL, lifted_intent
from aer.producers.values import without_none

Fields = dict[str, Any]

_MAX_PARTS = 100_000
_CALLS_SEARCHED = 200  # for a result that has no id to go by


@dataclass
class Conversation:
    """Steps as (fields, time). said and asides are what came after the last step."""

    system: list[str] = field(default_factory=list)
    steps: list[tuple[Fields, object]] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    asides: list[Fields] = field(default_factory=list)


def read_conversation(messages: object, *, error_prefix: str | None = None) -> Conversation:
    """Reads chat messages into steps.

    error_prefix is for formats that mark a failed call only by how its result begins.
    """
    if not isinstance(messages, list):
        raise BadRecord("its messages are missing or not a list")
    talk = Conversation()
    agent, user = _OpenCalls(), _OpenCalls()
    for position, message in _read_all(messages):
        if message.role == "assistant":
            calls = [
                {"tool": call.tool, **without_none(input=call.input, call_id=call.call_id)} for call in message.calls
            ]
            agent.open(message.calls, calls)
            talk.steps.append((_step(talk, message, calls), time_of(message.raw)))
            talk.said, talk.asides = [], []
        elif message.role == "user":
            talk.said += [message.text] if message.text else []
            spans = [
                _aside("user_tool", f"{position}_{n}", call.tool, input=call.input)
                for n, call in enumerate(message.calls, 1)
            ]
            user.open(message.calls, spans)
            talk.asides += spans
        elif message.role == "system" and message.text and talk.steps:
            talk.asides.append(_aside("system_message", str(position), None, input=message.text))
        elif message.role == "system" and message.text:
            talk.system.append(message.text)
        for n, result in enumerate(message.results, 1):
            call = next(filter(None, (side.answer(result) for side in _sides(message, agent, user))), None)
            if call is None:
                talk.asides.append(call := _aside("unmatched_result", f"{position}_{n}", result.tool))
            failed = error_prefix and result.output.startswith(error_prefix)
            call.update(without_none(output=result.output, error=result.error or (result.output if failed else None)))
            if result.structured and "tool" in call:
                call["output_type"] = "json"
    return talk


def time_of(message: object) -> object:
    return first(mapping(message), "timestamp", "created_at", "created")


def tokens_of(usage: object) -> Fields | None:
    usage = mapping(usage)
    read, written = first(usage, "prompt_tokens", "input_tokens"), first(usage, "completion_tokens", "output_tokens")
    if read is None and written is None:
        return None
    if "prompt_tokens" not in usage and isinstance(read, int):  # Anthropic counts cached input apart; OpenAI does not
        read += sum(int(number(usage.get(f"cache_{kind}_input_tokens")) or 0) for kind in ("read", "creation"))
    return {"input": read or 0, "output": written or 0}


def _read_all(messages: list[Any]) -> list[tuple[int, Message]]:
    read: list[tuple[int, Message]] = []
    parts = 0
    for position, raw in enumerate(messages, 1):
        try:
            message = read_message(raw)
        except BadRecord as error:
            raise BadRecord(f"message {position} {error}") from None
        parts += 1 + len(message.calls) + len(message.results)
        if parts > _MAX_PARTS:
            raise BadRecord(f"it has over {_MAX_PARTS:,} messages, calls and results, the limit; split it")
        last = read[-1][1] if read else None
        if last and last.role == message.role == "assistant" and _same_turn(last, message):
            last.thoughts += message.thoughts
            last.calls += message.calls
            last.text = last.text or message.text
        else:
            read.append((position, message))
    return read


def _same_turn(last: Message, message: Message) -> bool:
    """Whether a message continues the turn before it.

    The Responses API splits one turn into items: reasoning, then text, then each call. Only text has a role.
    """
    return "role" not in message.raw or ("role" not in last.raw and not last.text and not last.calls)


def _step(talk: Conversation, message: Message, calls: list[Fields]) -> Fields:
    sequence = len(talk.steps) + 1
    intent = _thought(message)
    return {
        "step_id": f"step_{sequence:03d}",
        "sequence": sequence,
        "intent": intent,
        "reasoning_source": "lifted" if intent else "absent",
        "tool_calls": calls,
        "tokens": tokens_of(message.raw.get("usage")),
        "cost": message.raw.get("cost"),
        "user_message": "\n\n".join(talk.said) or None,
        "agent_message": message.text,
        "spans": talk.asides,
    }


def _thought(message: Message) -> str | None:
    think_calls = (_arguments(call) for call in message.calls if call.tool == THINKING_TOOL)
    return lifted_intent(message.thoughts, think_calls, message.text if message.calls else None)


def _arguments(call: Call) -> Fields:
    try:
        return mapping(parse(call.input or ""))
    except ValueError:
        return {}


def _aside(kind: str, place: str, name: object, **fields: object) -> Fields:
    return {"span_id": f"message_{place}", "name": name or kind, "type": kind, **without_none(**fields)}


class _OpenCalls:
    """The calls of one party that await a result. An answered call is one with an output."""

    def __init__(self) -> None:
        self._latest: list[tuple[Call, Fields]] = []
        self._by_id: defaultdict[str, list[Fields]] = defaultdict(list)

    def open(self, calls: list[Call], fields: list[Fields]) -> None:
        if calls:
            self._latest = list(zip(calls, fields, strict=True))
        # Ids get reused, so a result belongs to the newest message that has its id, and there to the first call.
        for call, held in zip(reversed(calls), reversed(fields), strict=True):
            if call.call_id:
                self._by_id[call.call_id].append(held)

    def answer(self, result: Result) -> Fields | None:
        waiting = self._by_id.get(result.call_id or "", [])
        while waiting:
            if "output" not in (held := waiting.pop()):
                return held
        while self._latest and "output" in self._latest[0][1]:
            del self._latest[0]
        # Without ids on both sides: the call that the result repeats, else one of its name, else the next in order.
        for likeness in range(2 if result.input else 1 if result.tool else 0, -1, -1):
            for call, held in self._latest[:_CALLS_SEARCHED]:
                alike = (call.tool, call.input)[:likeness] == (result.tool, result.input)[:likeness]
                if alike and "output" not in held and not (call.call_id and result.call_id):
                    return held
        return None


def _sides(message: Message, agent: _OpenCalls, user: _OpenCalls) -> tuple[_OpenCalls, ...]:
    requestor = message.raw.get("requestor")
    return (user,) if requestor == "user" else (agent,) if requestor else (agent, user)
