"""Which recorded call a new call is."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

from aer.producers.eliciting.questions import as_object
from aer.producers.redaction.markers import MARKER
from aer.producers.thoughts import THINKING_TOOL
from aer.producers.values import as_text
from aer.schemas.digests import sha256
from aer.schemas.parts import ToolCall
from aer.stream_processors.rules.calls import fingerprint

CUT = re.compile(r"… \[cut: \d+ bytes, sha256 ([0-9a-f]{64})\]$")
_MOST_KEYS_REORDERED = 5


def arguments_of(call: ToolCall) -> str:
    """A call's arguments as a JSON object, which is all that a model can send. Any other input becomes `input`."""
    text = (call.input or "").strip() or "{}"
    return text if as_object(text) is not None else as_text({"input": text})


def is_thought(call: ToolCall) -> bool:
    """Whether it is a `think` call, which holds only free text that no two runs word alike."""
    values = list((as_object(call.input) or {}).values())
    return call.tool == THINKING_TOOL and len(values) == 1 and isinstance(values[0], str)


class Unmatched:
    """The recorded calls that no new call has been matched with yet. Not thread-safe."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self._calls = calls
        self._taken: set[int] = set()
        self._by_key: defaultdict[str, list[int]] = defaultdict(list)
        self._obscured: defaultdict[str, list[int]] = defaultdict(list)
        for place, call in enumerate(calls):
            self._by_key[_key(call)].append(place)
            if _digest(call) or MARKER.search(call.input or ""):
                self._obscured[call.tool].append(place)

    def take(self, call: ToolCall) -> int | None:
        """Takes the first matching call that is left, and gives its place.

        A call made twice gets its results in order.
        """
        place = next((place for place in self.places(call) if place not in self._taken), None)
        if place is not None:
            self._taken.add(place)
        return place

    def places(self, call: ToolCall) -> Iterator[int]:
        """The places of the recorded calls that match, taken or not, exact matches first."""
        yield from self._by_key.get(_key(call), ())
        if digest := _digest(call):  # a stored replay is subject to the capture mode too
            yield from (at for at, one in enumerate(self._calls) if one.tool == call.tool and digest in _digests(one))
        elif obscured := self._obscured.get(call.tool):
            digests, made = _digests(call), as_object(arguments_of(call))
            for place in obscured:
                kept = _digest(recorded := self._calls[place])
                if kept in digests if kept else _fits(as_object(arguments_of(recorded)), made):
                    yield place

    def is_taken(self, place: int) -> bool:
        return place in self._taken


def _key(call: ToolCall) -> str:
    if is_thought(call):
        return THINKING_TOOL
    return fingerprint(call if call.input is None else call.model_copy(update={"input": arguments_of(call)}))


def _digest(call: ToolCall) -> str | None:
    """The recorded digest of arguments that were cut, or not kept."""
    if call.input is None:
        return call.input_digest
    return found[1] if (found := CUT.search(call.input[-200:])) else None


def _digests(call: ToolCall) -> set[str]:
    """The digests that a call's arguments could have.

    A digest is of the text as it was written, so each way to write these arguments is tried.
    """
    if kept := _digest(call):
        return {kept}
    items = list((as_object(call.input) or {}).items())
    orders = [dict(order) for order in (permutations(items) if len(items) <= _MOST_KEYS_REORDERED else [items])]
    texts = [write(order) for order in orders if order for write in (as_text, json.dumps)]
    return {sha256(text) for text in (as_text(call.input or ""), *texts)}


def _fits(recorded: Any, made: Any) -> bool:
    """Whether a value matches a recorded one, in which a redaction marker stands for any value or stretch of text."""
    if isinstance(recorded, dict) and isinstance(made, dict):
        return recorded.keys() == made.keys() and all(_fits(value, made[name]) for name, value in recorded.items())
    if isinstance(recorded, list) and isinstance(made, list):
        return len(recorded) == len(made) and all(map(_fits, recorded, made))
    if not (isinstance(recorded, str) and MARKER.search(recorded)):
        return bool(recorded == made) and isinstance(recorded, bool) == isinstance(made, bool)
    first, *middle, last = MARKER.split(recorded)
    text = as_text(made)
    if len(text) < len(first) + len(last) or not (text.startswith(first) and text.endswith(last)):
        return False
    rest = text[len(first) : len(text) - len(last)]
    for piece in filter(None, middle):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True
