"""`aer dead-letters`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aer.analytics.queries.runs import SHORTEST_PREFIX
from aer.cli.options.help import SectionedGroup
from aer.cli.options.shared import connect, format_option, limit_option
from aer.cli.output import notice, print_listing, print_newest, print_rows
from aer.producers.wording import counted
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Reader, Result

if TYPE_CHECKING:
    from aer.operations.redriving import Letter

_LIST = """
SELECT dead_letter_id, failed_at, source, position, toValidUTF8(key) AS key, size, reason
FROM dead_letters ORDER BY failed_at DESC, dead_letter_id
"""
_NONE = "There are no dead letters."
_ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1)


@click.group("dead-letters", cls=SectionedGroup, invoke_without_command=True)
@limit_option
@format_option
@click.pass_context
def dead_letters(context: click.Context, limit: int | None, form: str) -> None:
    """List the messages that could not be used, newest first, or send them again."""

    def fetch(most: int | None) -> Result:
        with connect() as store:
            return store.query(_LIST + ("" if most is None else f"LIMIT {most:d}"))

    if context.invoked_subcommand is None and not print_newest(fetch, print_rows, limit, form):
        notice(_NONE)


@dead_letters.command()
@click.argument("identifier", metavar="ID")
def show(identifier: str) -> None:
    """Write a letter's bytes to standard output; on a terminal, as hex."""
    from aer.operations.redriving import values_of

    with connect() as store:
        (value,) = values_of(store, [_find(store, identifier).dead_letter_id]).values()
    sys.stdout.buffer.write(f"{value.hex(' ')}\n".encode() if sys.stdout.isatty() else value)


@dead_letters.command()
@_ids_argument
@click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Send these repaired bytes in place of one letter's own.",
)
@format_option
def redrive(ids: tuple[str, ...], file: Path | None, form: str) -> None:
    """Send letters through the pipeline again; with no ID, all of them.

    A letter that is still bad is kept, and the exit status is 1.
    """
    from aer.operations import redriving

    if file and len(ids) != 1:
        raise click.UsageError("--file repairs one letter, so give exactly one ID.")
    with connect(lengthy=True) as store:
        outcomes = list(redriving.redrive(store, _chosen(store, ids), file.read_bytes() if file else None))
    print_listing(Result(list(redriving.RedriveOutcome._fields), [list(outcome) for outcome in outcomes]), form, _NONE)
    sys.exit(0 if all(outcome.settled for outcome in outcomes) else 1)


@dead_letters.command()
@_ids_argument
@click.option("--all", "everything", is_flag=True, help="Every letter.")
@click.option("--dry-run", is_flag=True, help="Say how many would go, and delete nothing.")
def discard(ids: tuple[str, ...], everything: bool, dry_run: bool) -> None:
    """Delete letters for good."""
    if bool(ids) == everything:
        raise click.UsageError("Give IDs or --all.")
    with connect() as store:
        letters = _chosen(store, ids)
        if not dry_run:
            store.perform("discard-letters", ids=[letter.dead_letter_id for letter in letters])
    notice(f"{'Would discard' if dry_run else 'Discarded'} {counted(len(letters), 'dead letter')}.")


def _chosen(store: Reader, ids: tuple[str, ...]) -> list["Letter"]:
    from aer.operations.redriving import Letter

    if ids:
        return list(dict.fromkeys(_find(store, one) for one in ids))
    return [
        Letter(*row) for row in store.query("SELECT dead_letter_id, size FROM dead_letters ORDER BY failed_at").rows
    ]


def _find(store: Reader, identifier: str) -> "Letter":
    from aer.operations.redriving import Letter

    query = "SELECT dead_letter_id, size FROM dead_letters WHERE startsWith(dead_letter_id, {id:String}) LIMIT 2"
    found = store.query(query, {"id": identifier}).rows if len(identifier) >= SHORTEST_PREFIX else []
    if len(found) != 1:
        which = "several dead letters begin" if found else "no dead letter begins"
        raise BadInput(f"{which} with {identifier!r}; see `aer dead-letters`")
    return Letter(*found[0])
