"""`aer gc`: applying retention now."""

from typing import Any

import click
from pydantic import ValidationError

from aer.cli.help import Sectioned
from aer.cli.options import connect, format_option
from aer.cli.output import notice, print_rows
from aer.cli.values import Age, Count
from aer.schemas.fields import explain
from aer.sinks.results import Result


@click.command(cls=Sectioned)
@click.option("--max-age", type=Age(), help="Remove runs stored longer ago than this, such as 90d.")
@click.option("--max-runs", type=Count(), help="Remove all but this many of the newest runs.")
@click.option("--raw-output-age", type=Age(), help="Drop the tool output of runs stored longer ago than this.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@format_option
def gc(dry_run: bool, form: str, **limits: Any) -> None:
    """Apply retention now. Pinned and running runs are spared.

    The limits are those given here, or if none is, those under [retention] in aer.toml.
    """
    from aer.monitoring import load_retention
    from aer.sinks.retention import Retention

    with connect(lengthy=True) as store:
        try:
            retention = Retention(**limits) or load_retention(store.settings)
        except ValidationError as error:
            raise click.UsageError(explain(error)) from None
        (found,) = store.perform("gc", retention=retention.model_dump(), dry_run=dry_run).records()
    totals = {"runs": len(found.pop("run_ids")), **found, "dry_run": dry_run}
    print_rows(Result(list(totals), [list(totals.values())]), form)
    if not retention:
        notice("Retention is off. Give --max-age, --max-runs or --raw-output-age, or set them under [retention].")
