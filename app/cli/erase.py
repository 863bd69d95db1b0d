"""`aer erase`: removing an investigation for good."""

import sys

import click

from aer.cli.help import Sectioned
from aer.cli.options import connect, format_option
from aer.cli.output import notice, print_rows
from aer.cli.values import Named
from aer.schemas.prose import counted
from aer.sinks.results import Result


@click.command(cls=Sectioned)
@click.argument("identifier", metavar="ID", type=Named())
@click.option("--requested-by", metavar="NAME", help="Who asked for it. This is kept.")
@click.option("--reason", help="Why. This is kept, so leave personal data out.")
@click.option("--dry-run", is_flag=True, help="List the runs, and erase nothing.")
@click.option("--whole", is_flag=True, help="Given one of several runs, erase the whole of its investigation.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask on a terminal.")
@format_option
def erase(
    identifier: str, requested_by: str | None, reason: str | None, dry_run: bool, whole: bool, yes: bool, form: str
) -> None:
    """Remove an investigation and all its runs, pinned or not, for good.

    Whatever arrives for it later is dropped too. Kafka keeps its messages until their retention ends.
    """
    from aer import erasing

    with connect(lengthy=True) as store:
        target = erasing.find_target(store, identifier, any_run=whole)
        what = f"the investigation {target.investigation_id!r}, with {counted(len(target.run_ids), 'run')}"
        if not dry_run:
            if not yes and sys.stdin.isatty():
                click.confirm(f"Erase {what}? This cannot be undone.", abort=True, err=True)
            if not erasing.erase(store, target, requested_by, reason):
                notice("ClickHouse has yet to delete its replaced files. Run this again to wait for that.")
    print_rows(Result(["investigation_id", "run_id"], [[target.investigation_id, run] for run in target.run_ids]), form)
    notice(f"{'Would erase' if dry_run else 'Erased'} {what}.")
    if store.settings.kafka and not dry_run:
        notice("Kafka keeps its messages until their retention ends: by default 7 days, and 30 for alerts.")
