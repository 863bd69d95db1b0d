"""Rolling metrics: adds ended runs and their outcomes into windows of event time.

A late run always counts in the window in which it ended. A window's state is dropped after a few days,
so what arrives later than that goes into a further part, one for each day of arrival, and the view adds
the parts up.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from aer.schemas.fields import DAY, MAX_COUNT, NANO, SECOND
from aer.schemas.monitoring import MAX_TOTAL, Contribution, MetricRow
from aer.schemas.received import Received
from aer.schemas.topics import CONTRIBUTIONS, METRICS
from aer.stream_processors.outcomes import not_yet_counted
from aer.stream_processors.run_tally import count_tools
from aer.stream_processors.scores import score_totals
from aer.stream_processors.stage import Output

SIZES = {"1m": 60 * SECOND, "1h": 3_600 * SECOND, "1d": DAY}
ON_TIME = DAY  # after the window's end
KEEP_AFTER_CLOSING = 2 * DAY  # for what was heard in time and is still in a backlog
_BUCKET_RATIO = 1.02  # the metrics view has the same number
_SHORTEST_MS = 0.001
_KEY = ("agent", "agent_version", "model", "prompt_version", "window_size", "window_start", "part")


class WindowState(BaseModel):
    format: Literal[1]
    row: MetricRow
    touched_at: int
    applied: int = 0
    counted: dict[int, int] = {}


@dataclass
class Windows:
    """`state_id` tells this state from any other whose rows reach the same store."""

    state_id: str

    name = "windows"
    source = CONTRIBUTIONS
    message_type = Contribution
    state_type = WindowState

    def keys(self, message: Contribution) -> Sequence[str]:
        if message.about == "progress":
            return []
        run, heard_at, keys = message.run, message.heard_at, []
        time, whose = run.time, json.dumps([run.agent, run.agent_version, run.model, run.prompt_version])[:-1]
        for name, size in SIZES.items():
            start = None if time is None else time - time % size
            on_time = start is not None and heard_at < start + size + ON_TIME
            part = 0 if on_time else heard_at // DAY + 1
            keys.append(f'{whose}, "{name}", {"null" if start is None else start}, {part}]')  # _KEY, as JSON
        return keys

    def apply(
        self, key: str, state: WindowState | None, messages: Sequence[Received[Contribution]]
    ) -> tuple[WindowState | None, list[Output]]:
        fresh, counted = not_yet_counted(messages, state.counted if state else {})
        if not fresh:
            return state, []
        row = state.row if state else MetricRow(source=self.state_id, **dict(zip(_KEY, json.loads(key), strict=True)))
        applied = (state.applied if state else 0) + len(fresh)
        row = _added(row, [each.message for each in fresh], version=applied)
        state = WindowState(format=1, row=row, touched_at=fresh[-1].arrived_at, applied=applied, counted=counted)
        return state, [Output(METRICS, key, row)]

    def due(self, state: WindowState) -> int:
        row = state.row
        closes = row.part * DAY if row.part else (row.window_start or 0) + SIZES[row.window_size] + ON_TIME
        return max(closes, state.touched_at) + KEEP_AFTER_CLOSING

    def expire(self, state: WindowState, now: int) -> tuple[None, list[Output]]:
        return None, []


def _added(row: MetricRow, contributions: Sequence[Contribution], version: int) -> MetricRow:
    runs = [each.run for each in contributions if each.about == "end"]
    more = {
        "runs": len(runs),
        "failed_runs": sum(run.failed for run in runs),
        "replanned_runs": sum(run.plans > 1 for run in runs),
        "looped_runs": sum(run.looped for run in runs),
        "assessed_runs": sum(each.outcomes for each in contributions),
        "outcome_nanos": sum(each.outcome_nanos for each in contributions),
        "steps": sum(run.steps for run in runs),
        "tool_calls": sum(run.tool_calls for run in runs),
        "tool_errors": sum(run.tool_errors for run in runs),
        "verdicts": sum(run.evidence is not None for run in runs),
        "evidence": sum(run.evidence or 0 for run in runs),
        "alternatives": sum(run.alternatives or 0 for run in runs),
        "runs_with_confidence": sum(run.confidence is not None for run in runs),
        "confidence_nanos": sum(round((run.confidence or 0) * NANO) for run in runs),
        "tokens_input": sum(run.tokens_input or 0 for run in runs),
        "tokens_output": sum(run.tokens_output or 0 for run in runs),
        "cost_nanos": sum(round((run.cost or 0) * NANO) for run in runs),
    }
    totals = {name: min(getattr(row, name) + amount, _greatest(name)) for name, amount in more.items()}
    tools = count_tools(row.tools, (calls for run in runs for calls in run.tools.items()))
    latency = Counter(row.latency)
    latency.update(_bucket(run.duration_ms) for run in runs if run.duration_ms is not None)
    scores = score_totals(row, [change for each in contributions for change in each.scores])
    return row.model_copy(update={**totals, **scores, "tools": tools, "latency": dict(latency), "version": version})


def _greatest(total: str) -> int:
    return MAX_TOTAL if total.endswith("_nanos") else MAX_COUNT


def _bucket(duration_ms: float) -> str:
    return str(math.ceil(math.log(max(duration_ms, _SHORTEST_MS), _BUCKET_RATIO)))
