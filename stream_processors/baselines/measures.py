"""The numbers that describe a run's behaviour, and their names in an alert.

Duration is left out: it follows the load on a provider more than anything that the agent chose to do.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from aer.schemas.monitoring import RunSummary
from aer.stream_processors.baselines.scales import COUNTS, DOLLARS, PROBABILITIES, SHARES, Scale, level_of, written

MAX_TOOL_CHARS = 64


class Measure(NamedTuple):
    """One number that describes a run.

    Measures of one family tend to move together, so they count as one piece of evidence.
    """

    family: str
    noun: str
    read: Callable[[RunSummary], float | None]
    scale: Scale = COUNTS
    optional: bool = False

    def phrase(self, level: int, at_least: bool) -> str:
        """Completes "runs with ...", for the runs at or above a level, or else for those below it."""
        mark = self.scale[level - 1]
        if mark == 0:
            return f"{self.noun} recorded" if at_least else f"no {self.noun} recorded"
        amount = written(self.scale, mark)
        if self.scale is SHARES:
            return f"{self.noun} for {'at least' if at_least else 'under'} {amount} of their tool steps"
        if self.scale is not COUNTS:
            return f"{self.noun} of {amount} or more" if at_least else f"{self.noun} under {amount}"
        if mark == 1:
            return self.noun if at_least else f"no {self.noun}"
        return f"{amount} or more {self.noun}" if at_least else f"fewer than {amount} {self.noun}"


def _reasoned_share(run: RunSummary) -> float | None:
    return run.reasoned_tool_steps / run.tool_steps if run.tool_steps else None


MEASURES = {
    "steps": Measure("work", "steps", attrgetter("steps")),
    "calls": Measure("work", "tool calls", attrgetter("tool_calls")),
    "variety": Measure("work", "different tools", lambda run: len(run.tools)),
    "repeats": Measure("work", "calls to a tool already used", lambda run: max(run.tool_calls - len(run.tools), 0)),
    "parallel": Measure("parallel", "steps of parallel calls", attrgetter("parallel_steps")),
    "reasoned": Measure("reasoning", "reasons", _reasoned_share, SHARES),
    "errors": Measure("trouble", "tool errors", attrgetter("tool_errors")),
    "looped": Measure("trouble", "tool loops", attrgetter("looped")),
    "failed": Measure("trouble", "fatal errors", attrgetter("failed")),
    "plans": Measure("plans", "plans", attrgetter("plans")),
    "answer": Measure("text", "characters in the answer", attrgetter("answer_chars")),
    "said": Measure("text", "characters of messages", attrgetter("message_chars")),
    "input": Measure("work", "input tokens", attrgetter("tokens_input"), optional=True),
    "output": Measure("work", "output tokens", attrgetter("tokens_output"), optional=True),
    "cost": Measure("work", "cost", attrgetter("cost"), DOLLARS, optional=True),
    "confidence": Measure("verdict", "confidence", attrgetter("confidence"), PROBABILITIES, optional=True),
    "evidence": Measure("verdict", "steps cited as evidence", attrgetter("evidence"), optional=True),
    "alternatives": Measure("verdict", "rejected hypotheses", attrgetter("alternatives"), optional=True),
}


_READERS = [(measure.read, measure.scale) for measure in MEASURES.values()]


class Reading(NamedTuple):
    """One run's level on each measure, and its tools.

    `levels` are in the order of MEASURES, and each fits in a byte.
    """

    levels: list[int]
    tools: set[str]


def read(run: RunSummary) -> Reading:
    levels = [level_of(scale, value_of(run)) for value_of, scale in _READERS]
    return Reading(levels, {tool[:MAX_TOOL_CHARS] for tool in run.tools})
