"""What a policy is, and what one version of it has learned."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from aer.evaluation.policy.features import Context, features
from aer.sinks.registry import NAME

MAX_OPTIONS = 100
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class Definition(BaseModel):
    """What a policy chooses among, and for what reward.

    `explore` is the share of probability that is spread evenly over the options until the policy is frozen.
    """

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    name: str = Field(pattern=f"^{NAME}$")
    options: tuple[_Name, ...] = Field(min_length=2, max_length=MAX_OPTIONS)
    reward: _Name = "correct"
    costs: dict[str, Annotated[FiniteFloat, Field(ge=-1e100, le=1e100)]] = {}
    explore: float = Field(0.1, ge=0.001, le=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.options)) < len(self.options):
            raise ValueError("two options have the same name")
        if unknown := [name for name in self.costs if name not in self.options]:
            raise ValueError(f"costs names {unknown[0]!r}, which is not one of the options {', '.join(self.options)}")
        return self


class Version(BaseModel):
    """What a policy has learned, which at number 0 is nothing. `until` is its last choice's time, in microseconds."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    definition: Definition
    number: int = 0
    saved_at: str | None = None
    frozen: bool = False
    runs: int = 0
    until: int = 0
    log_digest: str = ""
    cuts: dict[str, list[int | FiniteFloat]] = {}
    weights: dict[int, list[FiniteFloat]] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(len(row) != len(self.definition.options) for row in self.weights.values()):
            raise ValueError("its weights do not match its options")
        return self

    def probabilities(self, context: Context, definition: Definition) -> list[float]:
        """The chance of each option of `definition`, which may have changed since this version was learned."""
        scores = self.scores(context, definition.options)
        if self.frozen:
            best = scores.index(max(scores))
            return [float(at == best) for at in range(len(scores))]
        top = max(scores)
        odds = [math.exp(score - top) for score in scores]
        scale, floor = (1 - definition.explore) / sum(odds), definition.explore / len(odds)
        return [floor + scale * one for one in odds]

    def scores(self, context: Context, options: Sequence[str]) -> list[float]:
        """Rates each option. One newer than this version is just below the worst, so frozen it is never picked."""
        totals = [0.0] * len(self.definition.options)
        for feature, value in features(self.definition.name, context, self.cuts).items() if self.weights else ():
            if row := self.weights.get(feature):
                totals = [total + value * weight for total, weight in zip(totals, row, strict=True)]
        known, newer = dict(zip(self.definition.options, totals, strict=True)), min(totals) - 1e-6
        return [known.get(option, newer) for option in options]
