"""Sentences and columns that several reports say."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aer.analytics.reports.parts.grouping import Grouping
from aer.analytics.reports.parts.report import Column, Unit

NO_RUNS = "No runs match. Loosen the filters, or add some with the SDK, `aer import` or `aer demo`."
_FEWEST_TO_RANK = 20


def bounded(name: str, label: str, unit: Unit = "share") -> Column:
    """The column for the cells of `Estimate.named`."""
    return Column(name, label, unit, f"{name}_low", f"{name}_high")


def no_outcomes(assessment: str, run: str = "run") -> str:
    return f"No {run} has an assessment named {assessment!r} from 0 to 1. Add some with `aer assess` or aer.assess()."


def share(row: Mapping[str, Any], name: str) -> str:
    return f"{row[name]:.1%} ({row[f'{name}_low']:.1%} to {row[f'{name}_high']:.1%})"


def spread(
    grouping: Grouping,
    rows: Sequence[Mapping[str, Any]],
    name: str,
    label: str,
    written: Callable[[float], str] = "{:.1%}".format,
    size: str = "runs",
) -> list[str]:
    """The lowest and highest group. The ends of a list differ by chance alone, so it claims no difference."""
    ranked = sorted((row for row in rows if row[size] >= _FEWEST_TO_RANK), key=lambda row: row[name])
    if len(ranked) < 2 or ranked[0][name] == ranked[-1][name]:
        return []
    least, most = ranked[0], ranked[-1]
    ends = " to ".join(f"{written(row[name])} for {grouping.called(row)}" for row in (least, most))
    among = f", among groups of {_FEWEST_TO_RANK} or more" if len(ranked) < len(rows) else ""
    overlap = least[f"{name}_high"] >= most[f"{name}_low"]
    caution = "Their intervals overlap." if overlap else "Groups may differ in their tasks too."
    return [f"{label} ranges from {ends}{among}. {caution}"]
