"""`aer show`. The story that it prints is laid out in `story`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from aer.analytics.queries.assessments import unmatched_assessments
from aer.analytics.queries.late_spans import with_late_spans
from aer.analytics.queries.runs import named_runs, related_runs, steps_of
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, format_option
from aer.cli.output import notice, print_json, print_rows
from aer.cli.read.ls import print_runs
from aer.sinks.clickhouse.results import Reader

_MOST_UNMATCHED = 20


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
        print_runs(found, form)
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
    """Reads a run, and returns a function that prints it without needing the store."""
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
