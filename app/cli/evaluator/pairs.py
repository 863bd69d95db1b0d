"""`aer evaluator import` and `aer evaluator pairs`."""

from dataclasses import asdict
from pathlib import Path

import click

from aer.analytics.queries.runs import RunFilter
from aer.cli.evaluator.pair_options import pair_options
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, filter_option, filter_options, format_option, limit_option
from aer.cli.options.values import Named
from aer.cli.output import most_rows, notice, print_listing, print_rows
from aer.producers.wording import counted
from aer.schemas.fields import MAX_NAME_CHARS
from aer.sinks.clickhouse.results import Result

_LONGEST_ASSESSOR = MAX_NAME_CHARS - 20  # leaves room for the number of a repeated vote


@click.command("import", cls=Sectioned)
@click.argument("path", metavar="FILE", type=click.Path(readable=False, path_type=Path))
@click.option("--assessor", type=Named(), default="import", help="Who judged. [import]")
@pair_options
@format_option
def import_pairs(path: Path, assessor: str, columns: dict[str, tuple[str, ...]], form: str) -> None:
    """Store the ranked pairs in a JSON, JSON Lines or CSV file.

    Each row has task, a, b and winner (a, b or tie), and may have reason and group. Importing again changes
    nothing, except where a row's winner or reason has changed. If any row is bad, it is named and nothing is stored.
    """
    from aer.evaluation.preferences.files import read_pairs
    from aer.evaluation.preferences.importing import pair_events
    from aer.operations.unstored_pairs import unstored_pair_events
    from aer.runtime.sending import send

    if len(assessor) > _LONGEST_ASSESSOR:
        raise click.BadParameter(f"it must have at most {_LONGEST_ASSESSOR} characters", param_hint="--assessor")
    pairs = read_pairs(path, columns)
    with connect(lengthy=True) as store:
        unstored = unstored_pair_events(store.settings, store)
        events, totals = pair_events(pairs, assessor, store.settings.privacy, store, unstored)
        if events:
            send(store.settings, store, events)
    if totals.already_imported:
        nothing = " Nothing was added." * (not events)
        notice(f"Already imported, and left unchanged: {counted(totals.already_imported, 'pair')}.{nothing}")
    if totals.identical:
        notice(f"Left out, because both answers are the same after redaction: {counted(totals.identical, 'pair')}.")
    if totals.erased:
        notice(f"Left out, because the task has been erased: {counted(totals.erased, 'pair')}.")
    print_rows(Result(list(asdict(totals)), [list(asdict(totals).values())]), form)


@click.command("pairs", cls=Sectioned)
@filter_option("--assessor", type=Named(), help="Only this assessor's.")
@filter_options
@limit_option
@format_option
def list_pairs(assessor: str | None, chosen: RunFilter, limit: int | None, form: str) -> None:
    """List the stored pairs. As JSON or CSV, they are a file for `train` or `import`.

    Each assessor's latest judgement of a pair is given. With filters, both artifacts must be from runs that pass.
    """
    from aer.evaluation.preferences.pairs import Pair
    from aer.evaluation.preferences.stored import stored_pair_rows

    with connect() as store:
        found = stored_pair_rows(store, chosen)
    rows = [list(row.values()) for row in found if assessor in (None, row["assessor"], _voter(row["assessor"]))]
    shown = rows[: most_rows(limit, form)]
    advice = "No stored pair matches. Rank some on the web app's Rank page, or run `aer evaluator import FILE`."
    print_listing(Result([*Pair._fields, "assessor", "investigation_id"], shown), form, advice)
    if len(shown) < len(rows):
        notice(f"These are the first {len(shown):,} of {len(rows):,}. --limit 0 lists all.")


def _voter(assessor: str) -> str:
    """An assessor's name, without the number that an import gives to a repeated vote."""
    name, mark, number = assessor.rpartition(" #")
    return name if mark and number.isdecimal() else assessor
