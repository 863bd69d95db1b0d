"""What a run's unfinished steps add to its row. A step's own event takes the place of all its progress."""

from typing import NamedTuple

from aer.schemas.events import Progress, Step
from aer.schemas.parts import Tokens

MAX_STEPS = 2_000
MAX_TOOLS = 256


class UnfinishedStep(NamedTuple):
    """What one open step has done so far.

    Each amount is the latest that was given, and comes after the seq that gave it.
    """

    reasoned: bool = False
    calls: int = 0
    errors: int = 0
    tokens: tuple[int, int, int] | None = None
    cost: tuple[int, float] | None = None

    def after(self, seq: int, progress: Progress) -> "UnfinishedStep":
        tokens, cost = self.tokens, self.cost
        if progress.tokens is not None and (tokens is None or seq > tokens[0]):
            tokens = (seq, progress.tokens.input, progress.tokens.output)
        if progress.cost is not None and (cost is None or seq > cost[0]):
            cost = (seq, progress.cost)
        return UnfinishedStep(
            self.reasoned or bool(progress.intent or progress.observation or progress.inference),
            self.calls + progress.call_begins * len(progress.tool_calls),
            self.errors + progress.call_ends * sum(call.error is not None for call in progress.tool_calls),
            tokens,
            cost,
        )

    @property
    def usage(self) -> tuple[Tokens | None, float | None]:
        return self.tokens and Tokens(input=self.tokens[1], output=self.tokens[2]), self.cost and self.cost[1]


class Unfinished(NamedTuple):
    """A run's open steps.

    `steps` are by sequence. One that has ended is None, for as long as its progress may yet come out of order.
    """

    steps: dict[int, UnfinishedStep | None] = {}
    tools: tuple[tuple[int, int, str], ...] = ()  # the seq, sequence and tool of their first calls

    @property
    def still_open(self) -> list[UnfinishedStep]:
        return [step for step in self.steps.values() if step is not None]

    def after_progress(self, seq: int, progress: Progress) -> "Unfinished":
        if (step := self.steps.get(progress.sequence, UnfinishedStep())) is None:
            return self
        begun = [(seq, progress.sequence, call.tool) for call in progress.tool_calls if progress.call_begins]
        tools = tuple(sorted([*self.tools, *begun])[:MAX_TOOLS])
        return Unfinished(self._with(progress.sequence, step.after(seq, progress)), tools)

    def after_end(self, step: Step) -> "Unfinished":
        return Unfinished(self._with(step.sequence, None), tuple(one for one in self.tools if one[1] != step.sequence))

    def without_ended(self) -> "Unfinished":
        """Drops the steps that have ended, which is safe once no event is missing."""
        return Unfinished({sequence: step for sequence, step in self.steps.items() if step is not None}, self.tools)

    def _with(self, sequence: int, step: UnfinishedStep | None) -> dict[int, UnfinishedStep | None]:
        steps = {**self.steps, sequence: step}
        if len(steps) > MAX_STEPS:
            del steps[min(steps, key=lambda each: (steps[each] is not None, each))]
        return steps
