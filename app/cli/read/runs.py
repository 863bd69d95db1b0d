"""`aer ls`, `aer show` and `aer sql`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from aer.analytics.queries.assessments import unmatched_assessments
from aer.analytics.queries.late_spans import with_late_spans
from aer.analytics.queries.runs import RunFilter, list_runs, named_runs, related_runs, steps_of
from aer.cli.data.table_files import FORMATS, write_tables
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, filter_options, format_option, limit_option, settings
from aer.cli.options.values import piped_text
from aer.cli.output import notice, print_json, print_newest, print_rows
from aer.producers.wording import counted
from aer.sinks.clickhouse.results import Reader, Result

_MOST_UNMATCHED = 20


@click.command(cls=Sectioned)
@filter_options
@limit_option
@format_option
def ls(chosen: RunFilter, limit: int | None, form: str) -> None:
    """List runs, newest first."""

    def fetch(most: int | None) -> Result:
        with connect() as store:
            return list_runs(store, chosen, most)

    if not print_newest(fetch, _print_runs, limit, form):
        notice("No run matches." if chosen != RunFilter() else _why_empty())


def _why_empty() -> str:
    if settings().kafka:
        return "No runs yet. With Kafka they need `aer process`, and `aer sink` or `aer serve`; see `aer status`."
    return "No runs yet. Record one with aer.start_investigation, bring some in with `aer import`, or try `aer demo`."


def _print_runs(runs: Result, form: str) -> None:
    """JSON and CSV have every column of the runs view. A table has those that fit, and that some run fills."""
    optional = ["verdict", "task", "agent", "steps", "investigation", "replay of", "model"]
    if form == "table":
        briefs = [_brief(run) for run in runs.records()]
        columns = [name for name in briefs[0] if any(brief[name] is not None for brief in briefs)]
        runs = Result(columns, [[brief[name] for name in columns] for brief in briefs])
        if 2 * sum(brief["verdict"] is not None for brief in briefs) < len(briefs):
            optional[:2] = ["task", "verdict"]
    print_rows(runs, form, optional)


def _brief(run: dict[str, Any]) -> dict[str, Any]:
    return {
        "run_id": run["run_id"],
        "started (UTC)": run["started_at"] and run["started_at"][:16].replace("T", " "),
        "investigation": None if run["investigation_id"] == run["run_id"] else run["investigation_id"],
        **{name: run[name] for name in ("agent", "model", "task")},
        "status": run["status"] + " (partial)" * bool(run["missing_events"] and run["status"] != "running"),
        "replay of": run.get("replay_of")
        or ("a case" if run.get("origin") == "replay" and run.get("source") != "pairs" else None),
        "steps": run["step_count"],
        "verdict": run["summary"] or run["category"],
    }


@click.command(cls=Sectioned)
@click.argument("identifier", metavar="ID")
@click.option("--full", is_flag=True, help="Print long tool data and prompts whole.")
@format_option
def show(identifier: str, full: bool, form: str) -> None:
    """Tell the story of a run.

    ID is a run id, the start of one, or an investigation id. If it names several runs, they are listed.
    JSON gives the run with all its events, and CSV its steps.
    """
    with connect() as store:
        _tell_unmatched(store, identifier)
        found = named_runs(store, identifier)
        if len(found.rows) == 1 and (investigation := found.records()[0]["investigation_id"]) != identifier:
            _tell_unmatched(store, investigation)
        print_it = read_run(store, found.records()[0], form, full=full) if len(found.rows) == 1 else None
    if print_it is None:
        notice(f"{identifier} names {len(found.rows):,} runs. Show one by its run_id.")
        _print_runs(found, form)
    else:
        print_it()


def _tell_unmatched(store: Reader, identifier: str) -> None:
    if not (rows := unmatched_assessments(store, identifier)):
        return
    for row in rows[:_MOST_UNMATCHED]:
        said = f"{row['name']} = {row['value']:g}, by {row['assessor']}"
        notice(f"Unmatched assessment of {identifier} ({row['unmatched']}): {said}.")
    more = f" {len(rows) - _MOST_UNMATCHED:,} more are in the assessments view." * (len(rows) > _MOST_UNMATCHED)
    notice(f"What is unmatched counts nowhere. Assess a run by its run_id, and `aer assess --withdraw` this.{more}")


def read_run(store: Reader, run: dict[str, Any], form: str = "table", *, full: bool = False) -> Callable[[], None]:
    """Returns the function that prints it, which needs the store no more."""
    from rich.console import Console

    from aer.analytics.queries.alerts import AlertFilter, list_alerts
    from aer.cli.read.story.run import tell
    from aer.sinks.clickhouse.assessed_runs import assessed_events

    if form == "csv":
        return partial(print_rows, steps_of(store, [run["run_id"]]), form)
    run, events = with_late_spans(store, run), assessed_events(store, run["run_id"])
    alerts = list_alerts(store, AlertFilter(run_id=run["run_id"])).records()[::-1]
    if form == "json":
        return partial(print_json, {**run, "alerts": alerts, "events": [e.model_dump(mode="json") for e in events]})
    return partial(Console().print, tell(run, events, related_runs(store, run), alerts, full=full))


@click.command(cls=Sectioned)
@click.argument("query", required=False)
@click.option(
    "--out", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write it to this .parquet or .csv file."
)
@format_option
def sql(query: str | None, out: Path | None, form: str) -> None:
    """Run a read-only ClickHouse query over the views.

    With no QUERY, or with -, it is read from standard input. `aer sql "SHOW TABLES"` lists the views.
    """
    if out is not None and out.suffix.lower() not in FORMATS:
        raise click.BadParameter(f"the name must end in {' or '.join(FORMATS)}", param_hint="--out")
    if query == "-" or (query is None and not sys.stdin.isatty()):
        query = piped_text()
    if not (query or "").strip():
        raise click.UsageError('Give a query, such as: aer sql "SELECT agent, count() FROM runs GROUP BY agent"')
    if out is not None:
        with connect(lengthy=True) as store:
            counts = write_tables(store, out.parent, {out.name: query or ""}, {})
        notice(f"Wrote {counted(counts[out.name], 'row')} to {out}.")
        return
    with connect() as store:
        result = store.query(query or "")
    print_rows(result, form)
