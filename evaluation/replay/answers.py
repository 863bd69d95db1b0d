"""Tools and the user, answered from the record."""

import threading
from itertools import takewhile

from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.matching import Unmatched, is_thought
from aer.producers.repair import as_name
from aer.schemas.parts import ToolCall


def has_result(call: ToolCall) -> bool:
    """Whether a call's output or error is recorded. False if none was seen, or only its digest is kept."""
    return call.output is not None or call.error is not None


def with_result(call: ToolCall) -> ToolCall:
    """Gives empty text as the output of a call that returned None, which is what a model would have been sent."""
    returned_none = not has_result(call) and call.output_digest is None and call.duration_ms is not None
    return call.model_copy(update={"output": ""}) if returned_none else call


class Answers:
    """Answers one replay's calls and turns from the record.

    Thread-safe. `request` is the user's first turn, unless more than a greeting came before it.
    """

    def __init__(self, source: RecordedRun) -> None:
        self._calls = list(map(with_result, source.tool_calls))
        self._unmatched = Unmatched(self._calls)
        self._is_fixture = source.run_id is None
        turns = [step.user_message for step in source.steps if step.user_message]
        before = list(takewhile(lambda step: not step.user_message, source.steps))
        acted = any(step.tool_calls for step in before) or sum(bool(step.agent_message) for step in before) > 1
        self._turns = iter(turns)
        self.request = source.request if acted else next(self._turns, source.request)
        self._lock = threading.Lock()

    def answer(self, tool: str, input: str | None) -> ToolCall | None:
        """The recorded call that answers this one, which has an output or an error. None if there is none.

        Each result is given once: what a tool would do on being called again is not in the record. The exceptions
        are `think`, which does nothing, and the outputs that a dataset's case supplies.
        """
        call = ToolCall(tool=as_name(tool) or "(missing)", input=input)
        with self._lock:
            place = self._unmatched.take(call)
            if place is None and (self._is_fixture or is_thought(call)):
                place = max(self._unmatched.places(call), default=None)
        return self._calls[place] if place is not None and has_result(self._calls[place]) else None

    def user_turn(self) -> str | None:
        """The user's next turn after the request. Last words that the agent never answered are not a turn."""
        with self._lock:
            return next(self._turns, None)

    def were_made(self, places: range, *, thoughts_too: range) -> bool:
        """Whether these of the source's calls have all been asked for. Thoughts count only among `thoughts_too`."""
        with self._lock:
            left = (place for place in places if not self._unmatched.is_taken(place))
            return all(place not in thoughts_too and is_thought(self._calls[place]) for place in left)
