"""Recorded API traffic: {request, response} pairs. Each request repeats the conversation so far."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any

from aer.producers.importers.chats.message_lists import read_message_list
from aer.producers.importers.chats.messages import read_message
from aer.producers.importers.chats.replies import Reply, body_of, read_reply
from aer.producers.importers.chats.transcript import Transcript
from aer.producers.importers.files.entries import Entry
from aer.producers.importers.outcomes import BadRecord, Notice, Problem
from aer.producers.importers.scalars import content_id, mapping

MAX_OPEN_CONVERSATIONS = 200


@dataclass
class Dialogue:
    """The exchanges of one conversation so far. asked has a digest for each message of the last request.

    doubt is where a record that could not be read follows its last exchange. flaw is where one is taken to be its own.
    """

    first: Entry
    request: dict[str, Any] = field(default_factory=dict)
    messages: list[Any] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    answer: str | None = None
    error: str | None = None
    digest: str = ""
    settled_digest: str = ""
    doubt: str | None = None
    flaw: str | None = None

    def is_continued_by(self, asked: list[str], messages: list[Any]) -> bool:
        known = len(self.asked)
        if asked[:known] != self.asked:
            return False
        if len(asked) == known:
            return self.error is not None  # a retry; after a success, the same request starts another run
        lost_answer = self.flaw is not None and self.answer is None
        return messages[known].get("role") != "assistant" or asked[known] == self.answer or lost_answer

    def add(self, entry: Entry, request: dict[str, Any], asked: list[str], reply: Reply) -> None:
        known = len(self.asked)
        # The reply as it was received has the token counts that its echo in the next request lacks.
        echoed = self.answer is not None and asked[known : known + 1] == [self.answer]
        answer = _digest(reply.message) if reply.message else None
        added = request["messages"][known + echoed :]
        # A reply that this log never showed being received came in the record that could not be read.
        if self.doubt and any(read_message(message).role == "assistant" for message in added):
            self.flaw = self.flaw or self.doubt
        self.doubt = None
        self.messages += added + ([reply.message] if reply.message else [])
        self.request, self.asked, self.answer, self.error = request, asked, answer, reply.error
        self.digest = content_id([self.settled_digest, entry.value])
        if reply.message:  # a failed attempt that is retried leaves no trace in the run, so none in its identity
            self.settled_digest = self.digest


class Dialogues:
    """Sorts exchanges into conversations, which may be interleaved."""

    def __init__(self) -> None:
        self._open: list[Dialogue] = []
        self._missed: str | None = None
        self._withheld: Counter[str] = Counter()
        self._released: set[int] = set()  # a hash of each conversation's messages, to notice one that goes on

    def add(self, entry: Entry) -> Iterator[Entry | Problem | Notice]:
        """Adds an exchange to its conversation. Once too many are open, it gives back the one silent longest."""
        try:
            request, asked = _read_request(entry.value["request"])
        except BadRecord as error:
            self.miss(entry.where)
            yield Problem(entry.where, str(error))
            return
        continued = [one for one in reversed(self._open) if one.is_continued_by(asked, request["messages"])]
        if not continued and self._goes_on_after_release(asked):
            cause = f"over {MAX_OPEN_CONVERSATIONS} others came between its exchanges"
            yield Notice(
                entry.where, f"this conversation becomes a second run, as {cause}; sort the log by conversation"
            )
        dialogue = max(continued, key=lambda one: len(one.asked), default=Dialogue(entry, doubt=self._missed))
        try:
            dialogue.add(entry, request, asked, read_reply(entry.value["response"]))
        except (BadRecord, AttributeError, TypeError) as error:
            reason = str(error) if isinstance(error, BadRecord) else "its response is not shaped like an API's"
            yield Problem(entry.where, reason)
            dialogue.add(entry, request, asked, Reply(None, reason))
            dialogue.flaw = self._missed = entry.where
        self._open = [*(other for other in self._open if other is not dialogue), dialogue]
        yield from self._release(keep=MAX_OPEN_CONVERSATIONS)

    def miss(self, where: str) -> None:
        """Notes an unreadable record, which may be the next exchange of any conversation, or the first of one."""
        self._missed = where
        for dialogue in self._open:
            dialogue.doubt = dialogue.doubt or where

    def close(self) -> Iterator[Entry | Notice]:
        yield from self._release(keep=0)
        for where, count in self._withheld.items():
            which = (
                "a conversation that it may belong to was"
                if count == 1
                else f"{count:,} conversations that it may belong to were"
            )
            yield Notice(where, f"{which} not imported; fix or delete it and import again")

    def _goes_on_after_release(self, asked: list[str]) -> bool:
        return any(start in self._released for start in accumulate(asked, _hashed, initial=0))

    def _release(self, keep: int) -> Iterator[Entry]:
        while len(self._open) > keep:
            dialogue = self._open.pop(0)
            self._released.add(reduce(_hashed, filter(None, [*dialogue.asked, dialogue.answer]), 0))
            if where := dialogue.flaw or dialogue.doubt:
                self._withheld[where] += 1
            else:
                yield replace(dialogue.first, value=dialogue)


def _hashed(earlier: int, digest: str) -> int:
    return hash((earlier, digest))


def is_exchange(value: object) -> bool:
    return isinstance(value, dict) and "request" in value and "response" in value and "messages" not in value


def read_dialogue(entry: Entry) -> Transcript:
    dialogue: Dialogue = entry.value
    record = {**dialogue.request, "messages": dialogue.messages}
    run = read_message_list(replace(entry, value=record))
    if any(message.get("type") == "message" and "stop_reason" in message for message in dialogue.messages):
        run.source = "anthropic"
    return replace(run, digest=dialogue.digest, own_id=None, error=dialogue.error)


def _read_request(raw: object) -> tuple[dict[str, Any], list[str]]:
    request = mapping(body_of(raw))
    messages = request.get("messages")
    if not isinstance(messages, list) or not messages:
        raise BadRecord("its request has no messages")
    try:
        return request, [_digest(message) for message in messages]
    except BadRecord as error:
        raise BadRecord(f"a message of its request {error}") from None
    except (AttributeError, TypeError):
        raise BadRecord("its request is not shaped like an API's") from None


def _digest(raw: object) -> str:
    """A digest of a message.

    Leaves out what a client changes when it repeats a message, such as cache marks and reasoning.
    """
    message = read_message(raw)
    calls = [(call.call_id, call.tool) for call in message.calls]
    results = [result.call_id for result in message.results]
    return content_id([message.role, "" if calls else (message.text or "").strip(), calls, results])
