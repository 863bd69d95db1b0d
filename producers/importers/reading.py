"""From paths to runs. Bad input becomes a Problem, and reading goes on."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from aer.producers.chain import EventTooLarge
from aer.producers.importers.chats.trajectories import Trajectory, to_runs
from aer.producers.importers.chats.transcript import to_run
from aer.producers.importers.files.entries import Entry, read_entries
from aer.producers.importers.files.sources import File, RecordFolder, walk
from aer.producers.importers.formats import WHAT_IS_READ, Reader, gather, reader_for
from aer.producers.importers.outcomes import BadRecord, ImportedRun, ImportOptions, Notice, Outcome, Problem
from aer.producers.importers.pending_spans import NoAgent, PendingTraces
from aer.producers.importers.record_folders.chained import read_folder
from aer.producers.importers.spans.formats import span_format_of
from aer.producers.text_files import wide_text_problem
from aer.producers.values import clean, describe
from aer.schemas.fields import explain

_PATIENCE = 1_000  # unreadable records at the start of a file, after which it is taken for something else
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj"}
_UNKNOWN = "JSON of no known format"


def read_runs(paths: Sequence[Path], options: ImportOptions) -> Iterator[ImportedRun | Problem | Notice]:
    """Yields the runs in some paths.

    Reads lazily, never raises for bad input, and stores nothing. The same run may come more than once. Runs made from
    spans come last, because any of the files may hold a part of one.
    """
    with closing(PendingTraces(options)) as pending:
        for outcome in _read_paths(paths, options, pending):
            outcome.where = clean(outcome.where)  # a file name may not be valid text
            if not isinstance(outcome, ImportedRun):
                outcome.reason = options.privacy.message(clean(outcome.reason))
            yield outcome


def _read_paths(paths: Sequence[Path], options: ImportOptions, pending: PendingTraces) -> Iterator[Outcome]:
    for path in paths:
        found, added = False, pending.records_added
        for outcome in _read_path(path, options, pending):
            found = found or not isinstance(outcome, Notice)
            yield outcome
        if not found and pending.records_added == added:
            yield Problem(str(path), f"holds nothing to import; {WHAT_IS_READ}")
    yield from _read_traces(pending, str(paths[0]) if paths else "")


def _read_traces(pending: PendingTraces, first_path: str) -> Iterator[Outcome]:
    traces = others = 0
    first_other = first_path
    for trace_id, where, source in pending.traces():
        traces += 1
        for outcome in _guarded(where, partial(pending.read, trace_id, where, source)):
            if isinstance(outcome, NoAgent):
                first_other, others = first_other if others else where, others + 1
            else:
                yield outcome
    if others:
        counted = "1 trace" if others == 1 else f"{others:,} traces, of which this is the first,"
        yield Notice(first_other, f"passed over {counted} with no model, tool or agent span")
    elif pending.records_added and not traces and not pending.has_faults:
        yield Notice(first_path, "passed over: its telemetry holds no spans")


def _read_path(path: Path, options: ImportOptions, pending: PendingTraces) -> Iterator[Outcome]:
    for source in walk(path):
        if isinstance(source, File):
            yield from _read_file(source, options, pending)
        elif isinstance(source, RecordFolder):
            yield from _guarded(source.where, partial(read_folder, source, options))
        elif source.reason.startswith("no such"):
            yield Problem(source.where, f"{source.reason}; {WHAT_IS_READ}")
        else:
            yield source


def _read_file(file: File, options: ImportOptions, pending: PendingTraces) -> Iterator[Outcome]:
    # Until a record is recognised, faults are held back: a file of another kind gets one line, not one a record.
    held: list[Problem] = []
    recognised = False
    pending.next_file()
    for item in gather(read_entries(file.stream, file.where, file.path)):
        if isinstance(item, Problem):
            held.append(item)
            pending.miss()
        elif isinstance(item, Notice):
            yield from held
            yield item
            held, recognised = [], True
        elif not reader_for(item.value) and (known := span_format_of(item.value)):
            yield from held
            held, recognised = [], True
            yield from _guarded(item.where, partial(pending.add, known, item))
        elif read := reader_for(item.value):
            yield from held
            held, recognised = [], True
            yield from _guarded(item.where, partial(_read_record, read, item, options))
        else:
            held.append(Problem(item.where, _unknown(item.value)))
            pending.miss()
        if recognised:
            yield from held
            held = []
        elif len(held) >= _PATIENCE:
            break
    if not recognised:
        yield _unrecognised(file, held)


def _unknown(value: object) -> str:
    if not isinstance(value, dict):
        return f"{_UNKNOWN} (not an object)"
    return f"{_UNKNOWN} (its fields are {', '.join(repr(name[:40]) for name in list(value)[:6]) or 'none'})"


def _unrecognised(file: File, faults: list[Problem]) -> Problem | Notice:
    if not file.named and not _JSON_SUFFIXES.intersection(suffix.lower() for suffix in file.path.suffixes):
        if problem := wide_text_problem(file.stream.head):
            return Notice(file.where, f"passed over: {problem}")
        damage = next((fault for fault in faults if fault.where == file.where), None)
        return damage or Notice(file.where, "passed over: it holds no agent runs")
    if not faults:
        return Problem(file.where, f"is empty; {WHAT_IS_READ}")
    damage = next((fault for fault in faults[1:] if fault.where == file.where), None)
    others = f", and nothing after it could be imported{f': the file {damage.reason}' if damage else ''}"
    return Problem(faults[0].where, f"{faults[0].reason}{others if faults[1:] else ''}; {WHAT_IS_READ}")


def _read_record(read: Reader, entry: Entry, options: ImportOptions) -> Iterator[Outcome]:
    warnings: list[str] = []
    if isinstance(run := read(entry), Trajectory):
        yield from list(to_runs(run, options, entry.where, warnings.append))  # with all its children, or not at all
    else:
        yield to_run(run, options, entry.where, warnings.append)
    if warnings:
        yield Notice(entry.where, warnings[0] + (f" (and {len(warnings) - 1} more)" if warnings[1:] else ""))


def _guarded(where: str, read: Callable[[], Iterator[Outcome]]) -> Iterator[Outcome]:
    try:
        yield from read()
    except (BadRecord, EventTooLarge) as error:
        yield Problem(where, str(error))
    except sqlite3.OperationalError as error:
        yield Problem(where, f"its spans could not be set aside ({error}); set TMPDIR to a folder with free space")
    except ValidationError as error:
        yield Problem(where, explain(error))
    except Exception as error:  # one record of a shape nobody foresaw must not end a long import
        yield Problem(where, f"could not be read ({describe(error):.200}); please report this as a bug")
