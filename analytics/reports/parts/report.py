"""What every report gives back. The command line and the web app each draw any report from this alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from aer.sinks.clickhouse.results import Result

Unit = Literal["text", "count", "number", "share", "points", "usd", "ms", "p", "time", "run", "runs"]
"""share is from 0 to 1; points is a difference of shares; run is a run's id, and runs a list of them."""


class Column(NamedTuple):
    """A column of a report's table.

    `low` and `high` name the columns that bound its 95% interval, which are then shown with it.
    """

    name: str
    label: str
    unit: Unit = "text"
    low: str | None = None
    high: str | None = None


class Chart(NamedTuple):
    """Plots column `y` against column `x`, with its interval if it has one, and a colour for each of `series`.

    bars: x is a category. intervals: the same as points, for differences, with a line at zero. line: x is a
    time or a number. reliability: both are shares, with the diagonal drawn.
    """

    kind: Literal["bars", "intervals", "line", "reliability"]
    x: str
    y: str
    series: str | None = None


@dataclass
class Table:
    """One table of a report.

    Rows hold JSON values. `leads_to` has, for each row, the `RunFilter` fields that narrow the runs to its own.
    """

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    charts: Sequence[Chart] = ()
    leads_to: Sequence[Mapping[str, Any] | None] = ()
    note: str | None = None

    def result(self) -> Result:
        """The table as plain rows: each column, followed by the bounds of its interval."""
        names = [name for column in self.columns for name in (column.name, column.low, column.high) if name]
        return Result(names, [[row[name] for name in names] for row in self.rows])


class Coverage(NamedTuple):
    """How much of the population has what a report needs: `having` of `total` "runs have an outcome"."""

    having: int
    total: int
    what: str


@dataclass
class Report:
    """A whole report.

    `findings` say the answer in plain sentences, and `notes` the method and limits. The first table leads.
    """

    title: str
    runs: int
    tables: Sequence[Table]
    findings: Sequence[str] = ()
    coverage: Sequence[Coverage] = ()
    notes: Sequence[str] = ()
    leads_to: Mapping[str, Any] = field(default_factory=dict)  # as in a table, for the whole sample
    sql: list[str] = field(default_factory=list)
