"""A recorded run and its children, as what answers an agent and the runs that it delegates to."""

from dataclasses import replace

from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.answers import Answers, has_result
from aer.schemas.parts import ToolCall
from aer.sinks.event_rows import stored_runs
from aer.sinks.results import Reader

_NOTHING = "none"  # as an output type, and never stored
_CHILDREN = """
    SELECT run_id FROM runs
    WHERE investigation_id = {investigation:String} AND parent_run_id IN {parents:Array(String)}
        AND (origin = 'replay') = {replayed:Bool} AND NOT mapContains(labels, 'aer.replay_mode')
    ORDER BY started_at, run_id
"""


def with_children(store: Reader, run: RecordedRun) -> RecordedRun:
    """Adds the runs that it delegated to, at every depth. Its replays are not among them."""
    if not run.run_id or not run.events:
        return run
    found: dict[str, RecordedRun] = {}
    given = {"investigation": run.investigation_id, "replayed": any(event.origin == "replay" for event in run.events)}
    parents = [run.run_id]
    while parents:
        rows = store.query(_CHILDREN, {**given, "parents": parents}).rows
        parents = [row[0] for row in rows if row[0] not in found and row[0] != run.run_id]
        stored = dict(stored_runs(store, parents)) if parents else {}
        found |= {run_id: RecordedRun.of(stored.get(run_id, ())) for run_id in parents}
    return run.adopting(list(found.values()))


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
        """Children of one name answer as one, since those that run at once start in any order.

        A case from a file has no children, so its outputs answer every run.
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
    """A function that returned None has a duration and no output."""
    if has_result(call) or call.output_digest or call.duration_ms is None:
        return call
    return call.model_copy(update={"output": "", "output_type": _NOTHING})
