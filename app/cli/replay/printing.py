"""How `aer replay` prints."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from aer.analytics.queries.runs import Row, steps_of
from aer.analytics.reports.parts.report import Table
from aer.cli.analyse.reporting import print_report
from aer.cli.output import TABLE_LIMIT, print_json, print_rows
from aer.cli.read.show import read_run
from aer.producers.wording import shortened
from aer.sinks.clickhouse.results import Reader

if TYPE_CHECKING:
    from aer.evaluation.replay.comparison import Comparison

_BRIEF = {
    "steps": ("step_id", "replay_step_id", "relation", "recorded", "replayed", "flags"),
    "one": ("equivalent_steps", "call_overlap", "evidence_overlap", "replan_shift", "replay_hypotheses", "cost"),
    "set": ("replay_run_id", "task", "converged", "first_divergence", "equivalent_steps", "error"),
}
_CELL_CHARS = 60


def print_replays(comparisons: "Sequence[Comparison]", form: str, table: str | None) -> None:
    """Prints the report on some replays.

    Without a `table`, JSON is the whole report as one object, and a terminal gets the parts that matter most.
    """
    from aer.evaluation.replay.report import report_of

    report = report_of(comparisons)
    tables = {one.name: one for one in report.tables}
    if table or form == "csv":
        print_report(report, form, table or "replays")
    elif form == "json":
        replays = [
            {**row, "source_conclusion": one.source_conclusion, "replay_conclusion": one.replay_conclusion}
            | {"steps": [step._asdict() for step in one.steps]}
            for row, one in zip(tables["replays"].rows, comparisons, strict=True)
        ]
        told = {"coverage": [part._asdict() for part in report.coverage], "findings": report.findings}
        print_json({"summary": tables["summary"].rows[0], "replays": replays, **told, "notes": report.notes})
    elif len(comparisons) == 1:
        shown = [_brief(tables["steps"], "steps"), replace(_brief(tables["replays"], "one"), title="Measures")]
        print_report(replace(report, tables=[it for it in shown if any(map(_has_values, it.rows))] or shown), form)
    else:
        parted = [row for row in tables["replays"].rows if row["first_divergence"] or not row["converged"]]
        more = f"The first {TABLE_LIMIT} of {len(parted):,}. " if len(parted) > TABLE_LIMIT else ""
        note = f"{more}`aer replay REPLAY` gives one's steps, and asks no model."
        title = "Replays that diverged, failed or did not converge"
        listed = replace(tables["replays"], title=title, rows=parted[:TABLE_LIMIT], note=note)
        print_report(replace(report, tables=[tables["summary"], _brief(listed, "set")]), form)


def print_together(store: Reader, runs: Sequence[Row], form: str, *, full: bool) -> Callable[[], None]:
    """Narrates several runs: a story each, one JSON array, or one CSV of their steps."""
    from aer.sinks.clickhouse.event_rows import stored_runs

    ids = [run["run_id"] for run in runs]
    if form == "json":
        events = {run_id: [e.model_dump(mode="json") for e in found] for run_id, found in stored_runs(store, ids)}
        return partial(print_json, [{**run, "events": events.get(run["run_id"], [])} for run in runs])
    if form == "csv":
        return partial(print_rows, steps_of(store, ids), form)
    stories = [read_run(store, run, form, full=full) for run in runs]

    def tell_all() -> None:
        for tell in stories:
            tell()
            print()

    return tell_all


def _brief(table: Table, kind: str) -> Table:
    columns = [column for column in table.columns if column.name in _BRIEF[kind]]
    return replace(table, columns=columns, rows=[{c.name: _cell(row[c.name]) for c in columns} for row in table.rows])


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(value) or None
    if isinstance(value, str) and " " in value:
        return shortened(" ".join(value.split()), _CELL_CHARS)
    return value


def _has_values(row: Any) -> bool:
    return any(value is not None for value in row.values())
