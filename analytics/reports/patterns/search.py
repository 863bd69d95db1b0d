"""Chooses what can be held fixed, and tests each common pattern with it held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from aer.analytics.queries.population import Population, ReportOptions, chosen_runs
from aer.analytics.queries.runs import OUTCOMES, Row, RunFilter
from aer.analytics.reports.patterns import queries as sql
from aer.analytics.stats.adjustment import Arms, Effect, Matrix, Sums, effect_of, q_values
from aer.analytics.stats.differences import FEW_TASKS
from aer.sinks.clickhouse.results import Reader

LEAST_RUNS = 10
MOST_PATTERNS = 1_000
MOST_ARMS = 100
MOST_RUNS = 200_000
_LEAST_IN_TASKS = 0.2
_ENOUGH_IN_TASKS = 1_000

Design = Literal["cells", "two_way", "no_tasks"]
_STRATA: dict[Design, str] = {"cells": "task, agent, model", "two_way": "task", "no_tasks": "agent, model"}


@dataclass
class Pattern:
    """A tool sequence or evidence chain, with its test.

    `effect` is None for one that cannot be told from the tasks and models that it comes with.
    """

    id: int
    kind: str
    tools: list[str]
    runs: int
    wrongs: int
    with_arms: Sequence[float] = (0.0,)
    effect: Effect | None = None
    q: float | None = None


class Search:
    """Finds and tests the patterns in a population.

    `sizes` counts the population's runs, and `repeats` those analysed: the assessed ones, or a sample of them.
    """

    def __init__(self, store: Reader, chosen: RunFilter, options: ReportOptions) -> None:
        population = Population.of(chosen, options)
        self._store, self._parameters = store, dict(population.parameters)
        self.sizes = store.query(sql.SIZES.format(population=population.runs), self._parameters).records()[0]
        self.sampled = self.sizes["judged"] > MOST_RUNS
        runs = population.runs
        if self.sampled:
            runs = sql.SAMPLED.format(runs=chosen_runs(chosen)[0], outcomes=OUTCOMES)
            self._parameters["millionths"] = 1_000_000 * MOST_RUNS // self.sizes["judged"]
        self._assessed = sql.ASSESSED.format(population=runs)
        self._shown = sql.ALL_PATTERNS if self.sizes["with_evidence"] else sql.TOOL_PATTERNS
        self.repeats = self._ask(sql.REPEATS)[0]
        self.design = self._design()
        self.patterns: list[Pattern] = []
        self.more_patterns = self.more_arms = False
        self._arm_ids: list[int] = []
        self._arms = Arms([[0.0]], [0.0])

    def test(self) -> None:
        """Finds the common patterns and tests each, filling in `patterns`.

        Which are tested never depends on outcomes.
        """
        rows = self._ask(self._shown + sql.CANDIDATES.format(least=LEAST_RUNS, most=MOST_PATTERNS + 1))
        self.more_patterns = len(rows) > MOST_PATTERNS
        self.patterns = [Pattern(**row) for row in rows[:MOST_PATTERNS]]
        if not self.patterns:
            return
        inflation = self._fit_arms() if self.design == "two_way" else 1.0
        clustered = self.design == "two_way" or (self.design == "cells" and self.repeats["tasks"] >= FEW_TASKS)
        for row in self._ask_about(self.patterns, sql.SCORES):
            pattern = self.patterns[row.pop("number") - 1]
            sums = Sums(**row) if clustered else Sums(**row)._replace(clustered=0.0)
            pattern.effect = effect_of(sums, float(self._arms.explained([pattern.with_arms])[0, 0]), inflation)
        tested = [(pattern, pattern.effect.p) for pattern in self.patterns if pattern.effect]
        for (pattern, _), q in zip(tested, q_values([p for _, p in tested]), strict=True):
            pattern.q = q

    def overlaps(self, patterns: Sequence[Pattern]) -> Matrix:
        """The patterns' products with each other, with strata and arms taken out."""
        vector = f"arrayMap(number -> has(numbers, number), range(1, {len(patterns)} + 1))"
        products = self._products(patterns, "numbers", vector)
        within: Matrix = np.array([products[number] for number in range(1, len(patterns) + 1)], dtype=float)
        return within - self._arms.explained([pattern.with_arms for pattern in patterns])

    def examples(self, patterns: Sequence[Pattern]) -> dict[int, list[str]]:
        """Examples of wrong runs that have each pattern, by its id."""
        rows = self._ask_about(patterns, sql.EXAMPLES) if patterns else []
        return {patterns[row["number"] - 1].id: row["runs"] for row in rows}

    def _design(self) -> Design:
        analysed, in_tasks = self.repeats["analysed"], self.repeats["in_tasks"]
        if not in_tasks or in_tasks < min(_LEAST_IN_TASKS * analysed, _ENOUGH_IN_TASKS):
            return "no_tasks"
        # Strata of task and model assume nothing about how the two combine, so they are used unless they cost much.
        return "cells" if 2 * (in_tasks - self.repeats["cells"]) >= in_tasks - self.repeats["tasks"] else "two_way"

    def _fit_arms(self) -> float:
        """Fits the arms, and returns by how much that has shrunk the residuals' variance."""
        ids = [row["arm"] for row in self._ask(sql.ARMS.format(most=MOST_ARMS + 1))]
        self._arm_ids, self.more_arms = ids[:MOST_ARMS], len(ids) > MOST_ARMS
        arms = range(1, len(self._arm_ids) + 2)  # the first stands for those not listed, and has no effect
        features = "arrayConcat(numbers, arrayFilter(arm -> arm < -1, [-agent_arm, -model_arm]), if(wrong, [0], []))"
        vector = f"arrayMap(arm -> arm > 1 AND (arm = agent_arm OR arm = model_arm), range(1, {arms.stop}))"
        products = self._products(self.patterns, features, vector)
        none = [0.0] * len(arms)
        self._arms = Arms([products.get(-arm, none) for arm in arms], products.get(0, none))
        for number, pattern in enumerate(self.patterns, 1):
            pattern.with_arms = products.get(number, none)
        freedom: int = self.repeats["in_tasks"] - self.repeats["tasks"]
        return freedom / max(1, freedom - self._arms.rank)

    def _products(self, patterns: Sequence[Pattern], features: str, vector: str) -> dict[int, list[float]]:
        rows = self._ask_about(patterns, sql.PRODUCTS.format(features=features, vector=vector))
        return {row["feature"]: row["products"] for row in rows}

    def _ask_about(self, patterns: Sequence[Pattern], query: str) -> list[Row]:
        where = "" if self.design == "no_tasks" else " WHERE task != ''"
        placed = sql.PLACED.format(stratum=_STRATA[self.design], count=len(patterns), where=where)
        ids = [pattern.id for pattern in patterns]
        return self._ask(self._shown + placed + query, ids=ids, arms=self._arm_ids, effects=self._arms.effects)

    def _ask(self, query: str, **parameters: Any) -> list[Row]:
        return self._store.query(self._assessed + query, self._parameters | parameters).records()
