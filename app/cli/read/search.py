"""`aer search`."""

import click

from aer.analytics.queries.runs import RunFilter
from aer.analytics.queries.search import FIELD_GROUPS, FIELDS, count_hits, terms
from aer.analytics.queries.search import search as find
from aer.analytics.reports.parts.pasteable_sql import QueryLog
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, filter_options, format_option, limit_option, sql_option
from aer.cli.output import most_rows, notice, print_rows
from aer.producers.wording import counted
from aer.sinks.clickhouse.results import Result


@click.command(cls=Sectioned)
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option(
    "--in",
    "within",
    metavar="FIELD",
    multiple=True,
    help=f"Search only these: {', '.join([*FIELD_GROUPS, *FIELDS])}. Can be repeated.",
)
@filter_options
@limit_option
@sql_option
@format_option
def search(
    words: tuple[str, ...], within: tuple[str, ...], chosen: RunFilter, limit: int | None, sql: bool, form: str
) -> None:
    """Find text in reasoning and tool data, newest run first.

    Every word must be in the same step's reasoning, tool call, plan or verdict. Case is ignored, and no character
    is a wildcard. Keep words together with inner quotes: aer search '"disk full" db1'
    """
    text = " ".join(words)
    terms(text)  # refused before the store is opened
    limit = most_rows(limit, form)
    with connect() as store:
        transcript = QueryLog(store)
        found = find(transcript, text, chosen, limit, within)
        hits, runs = len(found.rows), len({row[0] for row in found.rows})
        if hits == limit and not sql:
            hits, runs = count_hits(store, text, chosen, within)
    if sql:
        print(transcript.queries[0])
        return
    if form != "table":
        print_rows(found, form)
    elif found.rows:
        print_rows(_brief(found), form)
    more = f" These are the newest {limit}; --limit 0 lists all." * (hits > len(found.rows))
    notice(f"{counted(hits, 'hit')} in {counted(runs, 'run')}.{more}" if hits else "Nothing matches.")


def _brief(found: Result) -> Result:
    rows = [
        [
            *(hit["run_id"], hit["agent"], hit["step_id"]),
            f"{hit['tool']} {hit['field']}" if hit["tool"] and hit["field"] != "tool" else hit["field"],
            " ".join(hit["snippet"].split()),
        ]
        for hit in found.records()
    ]
    return Result(["run_id", "agent", "step", "field", "snippet"], rows)
