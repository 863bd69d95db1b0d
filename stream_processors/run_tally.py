"""What is known of one run. Every update commutes, so the order of events does not matter."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Self

from pydantic import ConfigDict

from aer.schemas.events import Amended, Closed, Event, Plan, Started, Step, Verdict
from aer.schemas.fields import MAX_COUNT, NANO
from aer.schemas.projections import RunRow

MAX_TOOLS = 256
OTHER_TOOLS = "(other)"
MAX_GAPS = 1_000
MAX_LABELS = 64
MAX_TEXT_CHARS = 10_000
_MAX_LABEL_CHARS = 1_000
_HEADER = ("run_id", "investigation_id", "agent", "agent_version", "model", "prompt_version", "origin")
_STATUS_RANK = {"running": 0, "abandoned": 1, "completed": 2, "failed": 2}


class RunTally(RunRow):
    """The row's fields, and what it takes to keep them right."""

    model_config = ConfigDict(frozen=False, extra="forbid")
    __setattr__ = object.__setattr__  # set some twenty times an event, and pydantic's own is ten times slower

    version: int = 0
    seen: tuple[tuple[int, int], ...] = ()  # sorted ranges [first, end) of seq; just one while nothing is missing
    tool_seqs: tuple[int, ...] = ()  # the seq of each of the last `tools`, while a missing step could precede it
    cost_nanos: int | None = None  # whole numbers, because a sum of floats depends on its order
    verdict_seq: int = -1
    last_seq: int = -1
    imported: bool = False
    tool_steps: int = 0
    parallel_steps: int = 0
    reasoned_tool_steps: int = 0
    tool_counts: dict[str, int] = {}
    message_chars: int = 0
    answer: tuple[int, int] = (-1, 0)  # the seq and length of the last thing the agent said

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls(started_at=event.run_started_at, **{name: getattr(event, name) for name in _HEADER})

    @property
    def complete(self) -> bool:
        return self.last_seq >= 0 and not self.missing_events

    @property
    def total_cost(self) -> float | None:
        return None if self.cost_nanos is None else min(self.cost_nanos / NANO, MAX_COUNT)

    def add(self, event: Event) -> bool:
        """False for an event seen before, or from a second writer using this run's id."""
        seq, payload = event.seq, event.payload
        same_writer = event.writer == (self.investigation_id, self.agent, self.started_at)
        if seq is None or not same_writer or not self._mark_seen(seq):
            return False
        if event.time is not None:
            self.last_event_at = max(event.time, self.last_event_at or 0)
        self.imported |= event.backfill
        if self.status == "abandoned":
            self.status = "running"
        match payload:
            case Step():
                self._add_step(seq, payload)
            case Started():
                self._add_start(payload)
            case Plan():
                self.plan_count += 1
            case Amended():
                self.tool_error_count += sum(result.error is not None for result in payload.results)
            case Verdict() if seq > self.verdict_seq:
                self._add_verdict(seq, payload)
            case Closed():
                self._add_usage(payload)
                self.last_seq, self.status, self.ended_at = payload.last_seq, payload.status, event.time
                self.error, self.duration_ms = _capped(payload.error), payload.duration_ms
        if self.tool_seqs and self.seen[0][0] == 0:
            self.tool_seqs = self.tool_seqs[bisect_right(self.tool_seqs, self.seen[0][1]) :]
        self.event_count += 1
        self.missing_events = max(self.seen[-1][1], self.last_seq + 1) - self.event_count
        return True

    def row(self) -> RunRow:
        derived = {
            "version": self.event_count << 2 | _STATUS_RANK[self.status],
            "cost": self.total_cost,
        }
        return RunRow.model_validate(vars(self) | derived, extra="ignore")

    def _mark_seen(self, seq: int) -> bool:
        seen, first, end = self.seen, seq, seq + 1
        left = right = bisect_right(seen, seq, key=lambda span: span[0])
        if left and seq < seen[left - 1][1]:
            return False
        if left and seq == seen[left - 1][1]:
            left, first = left - 1, seen[left - 1][0]
        if right < len(seen) and end == seen[right][0]:
            right, end = right + 1, seen[right][1]
        self.seen = (*seen[:left], (first, end), *seen[right:])
        if len(self.seen) > MAX_GAPS:  # the oldest gap is given up on, and stays in missing_events
            self.seen = ((self.seen[0][0], self.seen[1][1]), *self.seen[2:])
        return True

    def _add_start(self, started: Started) -> None:
        self.task, self.parent_run_id, self.source = started.task, started.parent_run_id, started.source
        self.delegated_by = _capped(started.authority.delegated_by) if started.authority else None
        labels = islice(sorted(started.labels.items()), MAX_LABELS)
        self.labels = {name[:_MAX_LABEL_CHARS]: value[:_MAX_LABEL_CHARS] for name, value in labels}

    def _add_step(self, seq: int, step: Step) -> None:
        self.step_count += 1
        self.reasoned_step_count += step.reasoning_source != "absent"
        self.tool_call_count += len(step.tool_calls)
        self.tool_error_count += sum(call.error is not None for call in step.tool_calls)
        self.tool_steps += bool(step.tool_calls)
        self.parallel_steps += len(step.tool_calls) > 1
        self.reasoned_tool_steps += bool(step.tool_calls) and step.reasoning_source != "absent"
        self.tool_counts = count_tools(self.tool_counts, ((call.tool, 1) for call in step.tool_calls))
        if step.agent_message:
            self.message_chars += len(step.agent_message)
            if step.branch is None:  # whether a branch is kept is not known yet
                self.answer = max(self.answer, (seq, len(step.agent_message)))
        self._add_usage(step)
        before = bisect_right(self.tool_seqs, seq)
        at = len(self.tools) - len(self.tool_seqs) + before
        if step.tool_calls and at < MAX_TOOLS:
            self.tools = [*self.tools[:at], *(call.tool for call in step.tool_calls), *self.tools[at:]][:MAX_TOOLS]
            seqs = (*self.tool_seqs[:before], *[seq] * len(step.tool_calls), *self.tool_seqs[before:])
            self.tool_seqs = seqs[: len(self.tools) - at + before]

    def _add_usage(self, payload: Step | Closed) -> None:
        if payload.tokens is not None:
            self.tokens_input = min((self.tokens_input or 0) + payload.tokens.input, MAX_COUNT)
            self.tokens_output = min((self.tokens_output or 0) + payload.tokens.output, MAX_COUNT)
        if payload.cost is not None:
            self.cost_nanos = (self.cost_nanos or 0) + round(payload.cost * NANO)

    def _add_verdict(self, seq: int, verdict: Verdict) -> None:
        self.verdict_seq, self.confidence = seq, verdict.confidence
        self.category, self.summary = _capped(verdict.category), _capped(verdict.summary)
        self.evidence_count, self.alternatives_count = len(verdict.evidence_chain), len(verdict.alternatives_rejected)


def count_tools(counts: Mapping[str, int], more: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Names the first tools in alphabetical order and pools the rest, so the result is the same in any order."""
    merged = dict(counts)
    for tool, calls in more:
        merged[tool] = merged.get(tool, 0) + calls
    if len(merged) > MAX_TOOLS:
        pooled = sorted(merged.keys() - {OTHER_TOOLS})[MAX_TOOLS:]
        if pooled:
            merged[OTHER_TOOLS] = merged.get(OTHER_TOOLS, 0) + sum(merged.pop(tool) for tool in pooled)
    return merged


def _capped(text: str | None) -> str | None:
    return text if text is None or len(text) <= MAX_TEXT_CHARS else text[: MAX_TEXT_CHARS - 1] + "…"
