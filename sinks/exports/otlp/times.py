"""When a step's spans begin and end. A span must have both, and a record has at most a step's end and durations."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from aer.schemas.events import Step

Interval = tuple[int, int]  # microseconds since 1970

_UNTIMED_STEP = 1_000


class StepTimes(NamedTuple):
    chat: Interval
    calls: list[Interval]
    end: int


def micros(milliseconds: float | None) -> int:
    return round((milliseconds or 0) * 1_000)


def lay_out(began: int, steps: Sequence[tuple[Step, int | None]], *, times_are_ends: bool) -> list[StepTimes]:
    """Gives a step's spans their times.

    Receivers order spans by their start, so each starts after the one before it, whatever the clock said. The tool
    calls come at the end of their step: one after another if they fit in it, and else side by side.
    """
    placed: list[StepTimes] = []
    last_start = last_end = began
    for step, time in steps:
        took = [max(1, micros(call.duration_ms)) for call in step.tool_calls]
        whole = micros(step.duration_ms) or sum(took) + (1 if time else _UNTIMED_STEP)
        in_turn = sum(took) < whole
        start = max(last_start + 1, last_end if time is None else time - whole if times_are_ends else time)
        asked = start + max(1, whole - (sum(took) if in_turn else max(took)))
        if in_turn:
            calls = list(pairwise(accumulate(took, initial=asked)))
        else:
            calls = [(asked + n, asked + n + length) for n, length in enumerate(took)]
        last_start, last_end = start, max([asked, *(end for _, end in calls)])
        placed.append(StepTimes((start, asked), calls, last_end))
    return placed
