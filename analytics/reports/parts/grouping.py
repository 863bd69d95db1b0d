"""Splitting a population into the groups of `--by`, of which a report shows the largest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aer.analytics.queries.population import ReportOptions, chosen_runs, narrowed_to
from aer.analytics.queries.runs import OUTCOMES, RunFilter
from aer.analytics.reports.parts.report import Column

MOST_GROUPS = 200


@dataclass(frozen=True)
class Grouping:
    """The groups that `--by` asks for.

    In SQL a run's `groups` is an array with its value for each of `names`, or '' where it has none.
    """

    names: tuple[str, ...]

    def population(self, chosen: RunFilter, options: ReportOptions) -> tuple[str, dict[str, Any]]:
        """A WITH clause that names the `chosen` runs, with their `groups`, and their `outcomes`; and its parameters."""
        runs, parameters = chosen_runs(chosen, self.names)
        values = ", ".join(f"ifNull(group_{number}, '')" for number in range(len(self.names))) or "''"
        outcomes = OUTCOMES.replace("\n", "\n    ")
        clause = f"WITH chosen AS (\n    SELECT *, [{values}] AS groups\n    FROM ({runs})\n), "
        return f"{clause}outcomes AS (\n    {outcomes}\n)", parameters | {"assessment": options.assessment}

    def largest(self, runs: str = "chosen") -> str:
        """An expression for `groups` that is empty outside the largest groups of `runs`, which bounds the answer."""
        if not self.names:
            return "groups"
        largest = f"SELECT groups FROM {runs} GROUP BY groups ORDER BY count() DESC, groups LIMIT {MOST_GROUPS}"
        return f"if(groups IN ({largest}), groups, [])"

    @property
    def columns(self) -> list[Column]:
        """A report's columns for the groups, one for each name.

        With none or several, `group` comes too, so that a chart has one column to go by.
        """
        named = [Column(name, name.removeprefix("label:").replace("_", " ")) for name in self.names]
        return named if len(named) == 1 else [*named, Column("group", "group")]

    @property
    def axis(self) -> str:
        return self.columns[-1].name

    def cells(self, values: Sequence[str]) -> dict[str, Any]:
        cells = {name: value or None for name, value in zip(self.names, values, strict=False)}
        return cells if len(self.names) == 1 else cells | {"group": self.called(cells)}

    def called(self, row: Mapping[str, Any]) -> str:
        return " / ".join(row[name] or "(none)" for name in self.names) or "all runs"

    def leads_to(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return narrowed_to({name: row[name] for name in self.names})

    def note(self, runs_left_out: int) -> str | None:
        if not runs_left_out:
            return None
        return f"These are the {MOST_GROUPS} largest groups; {runs_left_out:,} runs are in others. Filter to see them."
