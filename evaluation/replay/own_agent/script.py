"""A recorded run and its children, as what answers an agent and the runs that it delegates to."""

from dataclasses import replace

from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.answers import Answers, has_result
from aer.schemas.parts import ToolCall

_NOTHING = "none"  # as an output type, and never stored


class RecordScript:
    def __init__(self, source: RecordedRun) -> None:
        steps = (step.model_copy(update={"tool_calls": list(map(_ended, step.tool_calls))}) for step in source.steps)
        self.answers = Answers(replace(source, steps=tuple(steps)))
        self._is_fixture = source.run_id is None
        self._children = list(source.children)
        self._by_agent: dict[str, RecordScript] = {}

    def answer(self, tool: str, input: str | None) -> ToolCall | None:
        call = self.answers.answer(tool, input)
        return ToolCall(tool=tool) if call and call.output_type == _NOTHING else call

    def child(self, agent: str) -> "RecordScript":
        """The script for a child agent.

        Children of one name answer as one, since those that run at once start in any order. A case from a file has no
        children, so its outputs answer every run.
        """
        if self._is_fixture:
            return self
        if agent not in self._by_agent:
            named = [child for child in self._children if child.agent == agent]
            steps = tuple(step for child in named for step in child.steps)
            below = tuple(run for child in named for run in child.children)
            self._by_agent[agent] = RecordScript(RecordedRun(run_id=agent, steps=steps, children=below))
        return self._by_agent[agent]


def _ended(call: ToolCall) -> ToolCall:
    """Gives a result to a call whose function returned None, which was recorded with a duration and no output."""
    if has_result(call) or call.output_digest or call.duration_ms is None:
        return call
    return call.model_copy(update={"output": "", "output_type": _NOTHING})
