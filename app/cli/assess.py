"""`aer assess`."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aer.analytics.runs import named_runs
from aer.cli.options import connect, format_option
from aer.cli.output import notice, print_rows
from aer.cli.values import Named
from aer.producers.assessment_sheet import BadSheet, Judgement, judgement, read_sheet
from aer.producers.chain import standalone
from aer.schemas.fields import MAX_NAME_CHARS, now
from aer.schemas.prose import counted, listed
from aer.sinks.results import QueryError, Reader, Result, in_chunks

if TYPE_CHECKING:
    from aer.connection import Connection

_MOST_PROBLEMS = 50
_USAGE = "Give ID VALUE, ID NAME VALUE, or a CSV file."
_STANDING = """
SELECT run_id, name, assessor, value, reason, toUnixTimestamp64Micro(time) FROM assessments
WHERE run_id IN {ids:Array(String)}
"""


@click.command(context_settings={"ignore_unknown_options": True})  # so that a value can be negative
@click.argument("arguments", metavar="ID [NAME] VALUE | FILE", nargs=-1)
@click.option("--file", "path", metavar="FILE", help="A CSV of judgements; - for standard input.")
@click.option(
    "--name", "names", type=Named(), multiple=True, help="The assessment or column. Can be repeated. [correct]"
)
@click.option("--assessor", type=Named(), default="unknown", help="Who judged, unless a row says. [unknown]")
@click.option("--reason", help="Why, unless a row says.")
@format_option
def assess(
    arguments: tuple[str, ...], path: str | None, names: tuple[str, ...], assessor: str, reason: str | None, form: str
) -> None:
    """Record a judgement of a run, or a CSV of them.

    A VALUE is a number, a percentage, true, false, yes or no. The NAME "correct", from 0 to 1, is the outcome that
    reports use. The latest for each run, name and assessor stands.

    A file has the columns run_id and value, and may have name, assessor and reason; or it has run_id and a column
    called correct. Blank values are skipped. Bad rows are named, the others are kept, and the exit status is 2.
    """
    if unknown := [word for word in arguments if re.match(r"--|-[^\W\d]", word)]:
        raise click.NoSuchOption(unknown[0])
    if path is None and len(arguments) == 1:
        path, arguments = arguments[0], ()
    if path is not None and not arguments:
        _assess_file(path, names, assessor, reason, form)
    elif path is None and arguments and len(arguments) + len(names) in (2, 3):
        identifier, *named, value = arguments
        _assess_one(identifier, (*named, *names, "correct")[0], value, assessor, reason, form)
    else:
        raise click.UsageError(_USAGE)


def _assess_one(identifier: str, name: str, value: str, assessor: str, reason: str | None, form: str) -> None:
    try:
        assessment = judgement(name, value, assessor, reason)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    with connect() as store:
        runs = [run["run_id"] for run in named_runs(store, identifier).records()]
        if len(runs) > 1:
            raise QueryError(f"{identifier} names {len(runs):,} runs; give one of {listed(runs)}")
        _record(store, [Judgement(0, runs[0], assessment)])
    row = [runs[0], assessment.name, assessment.value, assessment.assessor]
    print_rows(Result(["run_id", "name", "value", "assessor"], [row]), form)


def _assess_file(path: str, names: Sequence[str], assessor: str, reason: str | None, form: str) -> None:
    where = "standard input" if path == "-" else path
    try:
        sheet = read_sheet(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), names, assessor, reason)
    except OSError as error:
        raise click.UsageError(f"{where} cannot be read: {error.strerror}. {_USAGE}") from None
    except BadSheet as error:
        notice(f"Error: {where}: {error}. Nothing was recorded.")
        sys.exit(2)
    with connect(lengthy=True) as store:
        runs = _runs_named(store, {one.run_id for one in sheet.judgements})
        known = []
        for one in sheet.judgements:
            count, run_id = runs.get(one.run_id, (0, ""))
            if count == 1:
                known.append(one._replace(run_id=run_id))
            else:
                sheet.problems.append((one.line, _not_one_run(one.run_id, count)))
        recorded, unchanged = _record(store, known)
    problems = sorted(set(sheet.problems))
    for line, problem in problems[:_MOST_PROBLEMS]:
        notice(f"Error: {where}, line {line}: {problem}")
    totals = {"recorded": recorded, "unchanged": unchanged, "superseded": len(known) - recorded - unchanged}
    totals |= {"blank": sheet.blank, "problems": len(problems)}
    print_rows(Result(list(totals), [list(totals.values())]), form)
    if problems:
        shown = f" (the first {_MOST_PROBLEMS} are above)" * (len(problems) > _MOST_PROBLEMS)
        notice(f"{counted(len(problems), 'problem')}{shown}. Any other rows were kept; mend these and load it again.")
        sys.exit(2)
    if not known:
        notice("No row has a value, so nothing was recorded.")


def _runs_named(store: Reader, identifiers: set[str]) -> dict[str, tuple[int, str]]:
    """How many runs each names, and one of them. The start of an id is not enough: a spreadsheet may have cut it."""
    found: dict[str, tuple[int, str]] = {}
    for column in ("run_id", "investigation_id"):
        query = f"SELECT {column}, count(), any(run_id) FROM runs WHERE {column} IN {{ids:Array(String)}} GROUP BY 1"
        for chunk in in_chunks(one for one in identifiers - found.keys() if len(one) <= MAX_NAME_CHARS):
            found |= {name: (count, run_id) for name, count, run_id in store.query(query, {"ids": chunk}).rows}
    return found


def _not_one_run(identifier: str, count: int) -> str:
    if count:
        return f"the investigation {identifier!r} has {count:,} runs; give the run_id of one"
    mend = "Import the run_id column as text, and copy the ids again from `aer ls --format csv`"
    if re.fullmatch(r"\d([.,]\d+)?E[+-]\d+", identifier, re.IGNORECASE):
        return f"the spreadsheet turned this run's id into scientific notation, {identifier}. {mend}"
    if re.fullmatch(r"[\d.,]+", identifier):
        return f"no run is called {identifier[:80]!r}; a spreadsheet may have rounded it or dropped its zeros. {mend}"
    return f"no run is called {identifier[:80]!r}"


def _record(store: "Connection", judgements: Iterable[Judgement]) -> tuple[int, int]:
    """Sends those that differ from what stands. Returns how many did, and how many did not."""
    from aer.sending import send

    latest = {(one.run_id, one.assessment.name, one.assessment.assessor): one for one in judgements}.values()
    standing: dict[tuple[Any, ...], list[Any]] = {}
    for chunk in in_chunks({one.run_id for one in latest}):
        standing |= {tuple(row[:3]): row[3:] for row in store.query(_STANDING, {"ids": chunk}).rows}
    at, policy, events = now(), store.settings.policy, []
    for _, run_id, assessment in latest:
        *said, time = standing.get((run_id, assessment.name, assessment.assessor), [None])
        # Later than what it replaces, even if that came from a clock that runs ahead.
        sealed = standalone(assessment, run_id=run_id, time=max(at, (time or 0) + 1), policy=policy)
        if said != [assessment.value, sealed.event.payload.model_dump()["reason"]]:
            events.append(sealed)
    if events:
        send(store.settings, store, events)
    return len(events), len(latest) - len(events)
