"""`aer export`. Its option --otlp is in `otlp_export`."""

import sys
from pathlib import Path

import click

from aer.analytics.queries.runs import NO_ROW_ADVICE, RunFilter, filtered_without_rows, named_or_filtered
from aer.analytics.queries.whole_views import view_queries
from aer.cli.data.table_files import write_tables
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, filter_options, format_option
from aer.cli.output import notice, print_listing, print_rows, with_progress
from aer.producers.wording import counted, listed
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import Result


@click.command(cls=Sectioned)
@click.argument("identifiers", metavar="[ID]...", nargs=-1)
@click.option(
    "--out",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    default="aer-export",
    metavar="FOLDER",
    help="The folder to write in. [aer-export]",
)
@click.option(
    "--to",
    type=click.Choice(["records", "parquet", "csv"], case_sensitive=False),
    default="records",
    help="A record folder for each run, or a file for each view. [records]",
)
@click.option("--otlp", metavar="URL|FILE", help="Send spans by OTLP/HTTP, or write them as OTLP JSON Lines.")
@click.option(
    "--header",
    metavar="NAME=VALUE",
    multiple=True,
    help="For --otlp URL. Can be repeated. [OTEL_EXPORTER_OTLP_HEADERS]",
)
@filter_options
@format_option
def export(
    identifiers: tuple[str, ...],
    out: Path,
    to: str,
    otlp: str | None,
    header: tuple[str, ...],
    chosen: RunFilter,
    form: str,
) -> None:
    """Write runs as record folders, as Parquet or CSV tables, or as OpenTelemetry spans.

    `aer import` reads record folders back without loss.
    An ID is a run or an investigation. With no ID, every run that passes the filters is written.
    """
    from aer.sinks.clickhouse.assessed_runs import assessed_runs
    from aer.sinks.exports.record_folders import folder_name, write_record_folder

    if identifiers and chosen != RunFilter():
        raise click.UsageError("Give IDs or filters, not both.")
    if otlp is not None or header:
        from aer.cli.data.otlp_export import export_otlp

        if to != "records":
            raise click.UsageError("Give --to or --otlp, not both.")
        sys.exit(export_otlp(identifiers, chosen, otlp or "", header, form))
    if to != "records":
        _export_tables(identifiers, out, to, chosen, form)
        return
    with connect(lengthy=True) as store:
        runs = named_or_filtered(store, identifiers, chosen, "run_id, status")
        written = []
        for run_id, of_run in with_progress(assessed_runs(store, list(runs)), "written"):
            folder = out / folder_name(run_id)
            write_record_folder(of_run, folder, status=runs[run_id]["status"])
            written.append([run_id, str(folder)])
    why = "Nothing was written." if runs else "No run matches, so nothing was written."
    print_listing(Result(["run_id", "folder"], written), form, why)
    if missing := len(runs) - len(written):
        raise Outage(f"the events of {counted(missing, 'run')} have not reached the store; see `aer status`.")


def _export_tables(identifiers: tuple[str, ...], out: Path, to: str, chosen: RunFilter, form: str) -> None:
    with connect(lengthy=True) as store:
        if identifiers:
            chosen = RunFilter(run_ids=list(named_or_filtered(store, identifiers, chosen)))
        without_rows = [run["run_id"] for run in filtered_without_rows(store, chosen)]
        of_views = view_queries(store, chosen, without_rows=bool(without_rows))
        queries = {f"{view}.{to}": query for view, query in of_views.items()}
        counts = write_tables(store, out, queries, chosen.where()[1])
    rows = [[Path(name).stem, count, str(out / name)] for name, count in counts.items()]
    print_rows(Result(["view", "rows", "file"], rows), form)
    if without_rows:
        which = f"{counted(len(without_rows), 'run')} with events and no row ({listed(without_rows)})"
        notice(f"Warning: runs.{to} lacks {which}. The other files have their events. {NO_ROW_ADVICE}.")
    elif not counts[f"runs.{to}"]:
        notice("No run matches, so the files have no runs.")
