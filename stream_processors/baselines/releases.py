"""Which version, model and prompt the latest runs had. It explains an alert, and has no part in raising one."""

from collections import Counter
from dataclasses import dataclass
from math import log
from typing import NamedTuple

LABELS = {"agent_version": "version", "model": "model", "prompt_version": "prompt"}
_REMEMBERED_RUNS = 1_000
_MARKS = "0123456789"
_MAX_VALUES = len(_MARKS)
_MAX_VALUE_CHARS = 100
_FORGOTTEN = "?"
_CONVINCING = 9  # a log likelihood ratio that a steady mix of values seldom reaches


class _Shift(NamedTuple):
    strength: float
    at: int
    mark: str


@dataclass(slots=True)
class LabelHistory:
    """One label's history. marks has a digit for each run, oldest first, which is an index into values."""

    values: tuple[str, ...] = ()
    marks: str = ""

    def add(self, label: str | None) -> None:
        value = label or "unset"
        if len(value) > _MAX_VALUE_CHARS:
            value = f"{value[: _MAX_VALUE_CHARS // 2]}…{value[-_MAX_VALUE_CHARS // 2 :]}"
        if value not in self.values:
            slot = len(self.values)
            if slot == _MAX_VALUES:
                slot = int(min(_MARKS, key=self.marks.rfind))
            self.values = (*self.values[:slot], value, *self.values[slot + 1 :])
            self.marks = self.marks.replace(str(slot), _FORGOTTEN)
        self.marks = self.marks[1 - _REMEMBERED_RUNS :] + str(self.values.index(value))

    def change(self, name: str, within: int) -> str | None:
        """How the label changed in the last `within` runs, if it did."""
        marks = self.marks
        # History before an older change is cut off, or that change would hide a later one or pass for it.
        while (shift := _strongest_shift(marks)) and len(marks) - shift.at > within:
            marks = marks[shift.at :]
        if shift is None or shift.mark == _FORGOTTEN:
            return f"{name} took too many values to follow" if _FORGOTTEN in marks[-within:] else None
        _, at, mark = shift
        before, after, value = marks[:at], marks[at:], self.values[int(mark)]
        previous = Counter(before.replace(mark, "")[-100:]).most_common(1)[0][0]
        old = "other values" if previous == _FORGOTTEN else self.values[int(previous)]
        was, now = before.count(mark) / len(before), after.count(mark) / len(after)
        if now > 0.9 and mark not in before[-20:]:
            return f"{name} went from {old} to {value} {len(after):,} runs ago"
        return f"{name} {value} went from {was:.0%} to {now:.0%} of runs, in place of {old}, {len(after):,} runs ago"


def _strongest_shift(marks: str) -> _Shift | None:
    """The likeliest point at which some value became more common."""
    runs, totals, shifts = len(marks), Counter(marks), []
    seen: Counter[str] = Counter()
    for at, mark in enumerate(marks):
        before, total = seen[mark], totals[mark]
        if before * runs < total * at:
            strength = _fit(before, at) + _fit(total - before, runs - at) - _fit(total, runs)
            if strength > _CONVINCING:
                shifts.append(_Shift(strength, at, mark))
        seen[mark] += 1
    return max(shifts, default=None)


def _fit(yeses: int, runs: int) -> float:
    return sum(count * log(count / runs) for count in (yeses, runs - yeses) if count)
