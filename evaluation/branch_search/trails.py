"""What a search hands to the user's function, and gets back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any, Literal

from aer.producers.sdk.branch import Branch

Combine = Literal["mean", "sum", "max", "min"]
COMBINE: dict[str, Callable[[Sequence[float]], float]] = {"mean": fmean, "sum": math.fsum, "max": max, "min": min}


@dataclass(frozen=True)
class Proposal:
    """One next step. `output` is saved as an artifact and scored. `state` is handed on, and is not recorded."""

    output: Any
    done: bool = False
    state: Any = None
    intent: str | None = None
    cost: float | None = None


@dataclass(frozen=True)
class Trail:
    """The way from the start of a search to the end of one branch. A score is None where the evaluator gave none.

    `random` is seeded for this branch alone, so a search that draws from it repeats, however its threads are timed.
    """

    task: str
    outputs: tuple[Any, ...] = ()
    scores: tuple[float | None, ...] = ()
    score: float | None = None
    state: Any = None
    done: bool = False
    artifact_id: str | None = None
    random: Random = field(default_factory=Random, repr=False, compare=False)
    branches: tuple[Branch, ...] = field(default=(), repr=False, compare=False)

    @property
    def output(self) -> Any:
        """The latest output, or None at the start."""
        return self.outputs[-1] if self.outputs else None


@dataclass(frozen=True)
class SearchResult:
    """What a search found and cost.

    `best` is None only if no branch produced anything. `steps` counts calls of the user's function.
    """

    best: Trail | None
    run_id: str
    stopped: Literal["finished", "rounds", "budget", "cost", "time"]
    rounds: int
    steps: int
    cost: float
    errors: tuple[str, ...]
