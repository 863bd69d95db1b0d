"""`aer pin`, `aer erase` and `aer gc`."""

import sys
from typing import Any

import click
from pydantic import ValidationError

from aer.analytics.runs import RunFilter, named_or_filtered
from aer.cli.help import Sectioned
from aer.cli.options import connect, filter_options, format_option
from aer.cli.output import notice, print_listing, print_rows
from aer.cli.values import Age, Count, Named
from aer.schemas.fields import explain, now
from aer.schemas.prose import counted
from aer.sinks.results import Result


@click.command(cls=Sectioned)
@click.argument("identifiers", metavar="[ID]...", nargs=-1)
@click.option("--set", "name", type=Named(), metavar="SET", help="The set. [pinned]")
@click.option("--reason", help="Why.")
@click.option("--remove", is_flag=True, help="Take the runs out of the set.")
@filter_options
@format_option
def pin(
    identifiers: tuple[str, ...], name: str | None, reason: str | None, remove: bool, chosen: RunFilter, form: str
) -> None:
    """Put runs in a named set, which exempts them from retention.

    An ID is a run or an investigation; filters choose many at once, and replays only with --origin replay. With
    neither, the pins are listed.
    """
    from aer.producers.chain import standalone
    from aer.schemas.events import Pin
    from aer.sending import send

    if identifiers and chosen != RunFilter():
        raise click.UsageError("Give IDs or filters, not both.")
    if not identifiers and chosen == RunFilter():
        if remove or reason:
            raise click.UsageError("Say which runs, by ID or with filters such as --pinned SET.")
        with connect() as store:
            query = "SELECT * FROM pins WHERE {name:String} IN ('', name) ORDER BY name, run_id"
            pins = store.query(query, {"name": name or ""})
        print_listing(pins, form, f"No run is pinned{' in that set' if name else ''}.")
        return
    with connect() as store:
        runs = named_or_filtered(store, identifiers, chosen, "run_id, origin")
        replays_too = identifiers or remove or chosen.asks_for_replays
        run_ids = [run_id for run_id, run in runs.items() if replays_too or run["origin"] != "replay"]
        changes = [(run_id, name or "pinned") for run_id in run_ids]
        if remove:
            held = store.query("SELECT run_id, name FROM pins WHERE {name:String} IN ('', name)", {"name": name or ""})
            wanted = set(run_ids)
            changes = [(run_id, in_set) for run_id, in_set in held.rows if run_id in wanted]
        at, policy = now(), store.settings.policy
        pins_of = [(run_id, Pin(name=in_set, pinned=not remove, reason=reason)) for run_id, in_set in changes]
        send(store.settings, store, [standalone(p, run_id=run_id, time=at, policy=policy) for run_id, p in pins_of])
    rows = [[*change, not remove] for change in changes]
    print_listing(Result(["run_id", "name", "pinned"], rows), form, "No run matches, so nothing was changed.")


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
