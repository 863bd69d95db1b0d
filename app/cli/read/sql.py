"""`aer sql`."""

import sys
from pathlib import Path

import click

from aer.cli.data.table_files import FORMATS, write_tables
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, format_option
from aer.cli.options.values import piped_text
from aer.cli.output import notice, print_rows
from aer.producers.wording import counted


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
