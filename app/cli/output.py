"""Rows on stdout as a table, JSON or CSV; notices on stderr. Recorded text is never read as anything but text."""

import csv
import json
import logging
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

from rich.cells import cell_len, set_cell_size

from aer.producers.wording import counted, printable
from aer.sinks.clickhouse.results import Result

T = TypeVar("T")

TABLE_LIMIT = 50
_LOGGED_PROGRESS_SECONDS = 5
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NARROWEST_TEXT = 24
_NARROWEST_STUB = 8
_LONGEST_ID = 40
_TALLEST_VALUE = 40
_WIDEST_PADDING = 80
_GAP = "  "


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(self.format(record))


def log_as_notices() -> None:
    logging.basicConfig(handlers=[_Notices()], format="%(message)s", level=logging.WARNING)
    logging.getLogger("aer").setLevel(logging.INFO)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_rows(result: Result, form: str, optional: Sequence[str] = ()) -> None:
    """Prints rows as a table, JSON or CSV.

    To keep a row to one line, a terminal may shorten or leave out the `optional` columns, the last first.
    """
    if form == "json":
        print_json(result.records())
    elif form == "csv":
        print_csv([result.columns, *result.rows])
    elif sys.stdout.isatty():
        room = shutil.get_terminal_size().columns
        _print_fitted(_narrowed(result, optional, room) if optional else result, room)
    else:
        _print_whole(result)


def print_listing(result: Result, form: str, if_empty: str, optional: Sequence[str] = ()) -> None:
    """Prints rows, or a notice if there are none. A script still gets its header or `[]`."""
    if result.rows or form != "table":
        print_rows(result, form, optional)
    if not result.rows:
        notice(if_empty)


def most_rows(limit: int | None, form: str) -> int | None:
    """What --limit means: None for all."""
    return TABLE_LIMIT if limit is None and form == "table" else limit or None


def with_progress(
    items: Iterable[T], done: str, counts: Callable[[T], bool] = lambda _: True, total: int | None = None
) -> Iterator[T]:
    """A live count of runs on a terminal, and a line now and then in a log."""
    from rich.console import Console

    def tally() -> str:
        runs = counted(count, "run") if total is None else f"{count:,} of {counted(total, 'run')}"
        return f"{runs} {done}"

    console, count, logged_at = Console(stderr=True), 0, time.monotonic()
    with console.status(tally()) as line:
        for item in items:
            yield item
            count += counts(item)
            if console.is_terminal:
                line.update(tally())
            elif time.monotonic() - logged_at > _LOGGED_PROGRESS_SECONDS:
                notice(f"{tally()} so far")
                logged_at = time.monotonic()
    notice(tally())


def print_newest(
    fetch: Callable[[int | None], Result], show: Callable[[Result, str], None], limit: int | None, form: str
) -> bool:
    """Prints the newest rows up to --limit, and says so if that left rows out. False if there was nothing to print."""
    limit = most_rows(limit, form)
    found = fetch(limit and limit + 1)
    if found.rows or form != "table":
        show(Result(found.columns, found.rows[:limit]), form)
    if limit and len(found.rows) > limit:
        notice(f"These are the newest {limit}. --limit 0 lists all.")
    return bool(found.rows)


def print_csv(rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(sys.stdout).writerows([_csv_cell(value) for value in row] for row in rows)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, separators=(", ", ": "))


def _csv_cell(value: Any) -> str:
    """A value as a CSV cell. Text that starts like a formula gets an apostrophe, so a spreadsheet will not run it."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" \n").startswith(_FORMULA_STARTS) else _text(value)


def _print_whole(result: Result) -> None:
    lines = [[_one_line(value) for value in row] for row in [result.columns, *result.rows]]
    widths = [min(_width(column), _WIDEST_PADDING) for column in zip(*lines, strict=True)]
    numeric = _numeric(result)
    for line in lines:
        print(_aligned(line, widths, numeric))


def _narrowed(result: Result, optional: Sequence[str], room: int) -> Result:
    cells = {name: [name, *(_one_line(row[n]) for row in result.rows)] for n, name in enumerate(result.columns)}
    wanted = [name for name in optional if name in cells]
    widths = {name: _width(column) for name, column in cells.items() if name not in wanted}
    for name in wanted:
        width, left = min(_width(cells[name]), _NARROWEST_TEXT), room - _span([*widths.values(), 0])
        if width <= left or (name == wanted[0] and left >= _NARROWEST_STUB):
            widths[name] = min(width, left)
    for name in filter(widths.__contains__, wanted):
        widths[name] = min(_width(cells[name]), widths[name] + room - _span(widths.values()))

    def cut(value: Any, width: int) -> Any:
        text = _one_line(value)
        if cell_len(text) > width:
            return set_cell_size(text, width - 1).rstrip() + "…"
        return text if isinstance(value, str) else value

    names = [name for name in result.columns if name in widths]
    return Result(names, [[cut(row[name], widths[name]) for name in names] for row in result.records()])


def _print_fitted(result: Result, room: int) -> None:
    """Prints a table if one fits; else one with the last column beneath each row; else a block for each row."""
    rows = [[printable(_text(value).replace("\t", "\\t")) for value in row] for row in result.rows]
    names = [_one_line(name) for name in result.columns]
    for count in (len(names), len(names) - 1):
        if count and (layout := _layout(names[:count], rows, room)):
            headings, widths = layout
            numeric = _numeric(result)[:count]
            for line in zip_longest(*headings, fillvalue=""):
                print(_bold(_aligned(line, widths, numeric)))
            for row in rows:
                _print_wrapped(row[:count], widths, numeric)
                if any(row[count:]):
                    _print_field(f"{_GAP}{names[-1]}:", row[-1], cell_len(f"{_GAP}{names[-1]}:"), room)
            return
    for number, row in enumerate(rows or [[""] * len(names)], 1):
        print(_bold(f"{f'─ row {number} ' if rows else '─ no rows ':─<{room}}"))
        for name, cell in zip(names, row, strict=True):
            _print_field(name, cell, _width(names), room)


def _layout(names: list[str], rows: list[list[str]], room: int) -> tuple[list[list[str]], list[int]] | None:
    """The lines of each heading, and each column's width. Ids, times and numbers are never broken."""
    columns = [[line for row in rows for line in row[n].split("\n")] for n in range(len(names))]
    natural = [_width(column) for column in columns]
    least = [
        width if width <= _LONGEST_ID and not any(" " in line for line in column) else min(width, _NARROWEST_TEXT)
        for width, column in zip(natural, columns, strict=True)
    ]
    stacked = [_stacked(name, width) for name, width in zip(names, least, strict=True)]
    for headings in ([[name] for name in names], stacked):
        for ceiling in range(room, 0, -1):
            widths = [
                max(_width(heading), low, min(high, ceiling))
                for heading, low, high in zip(headings, least, natural, strict=True)
            ]
            if _span(widths) <= room:
                return headings, widths
    return None


def _stacked(name: str, width: int) -> list[str]:
    """A heading that is wider than its values, on two lines if it has an underscore to break at."""
    splits = [[name[: at + 1], name[at + 1 :]] for at, char in enumerate(name) if char == "_"]
    return min([[name], *splits], key=lambda lines: max(width, _width(lines)))


def _print_field(name: str, cell: str, name_width: int, room: int) -> None:
    name_width = min(name_width, room // 2)
    _print_wrapped([name, cell], [name_width, max(2, room - name_width - len(_GAP))], [False, False])


def _print_wrapped(cells: Sequence[str], widths: Sequence[int], numeric: Sequence[bool]) -> None:
    for line in zip_longest(*map(_wrapped, cells, widths), fillvalue=""):
        print(_aligned(line, widths, numeric))


def _wrapped(cell: str, width: int) -> list[str]:
    if "\n" not in cell and cell_len(cell) <= width:
        return [cell]
    from rich.console import Console
    from rich.text import Text

    start = cell[: 2 * width * _TALLEST_VALUE]  # a value may be megabytes long
    lines = [line.plain.rstrip() for line in Text(start).wrap(Console(), width, overflow="fold")]
    if len(lines) <= _TALLEST_VALUE and start == cell:
        return lines
    return [*lines[:_TALLEST_VALUE], set_cell_size("… whole in a pipe", width)]


def _aligned(cells: Sequence[str], widths: Sequence[int], numeric: Sequence[bool]) -> str:
    padded = []
    for cell, width, right in zip(cells, widths, numeric, strict=True):
        padding = " " * (width - cell_len(cell))
        padded.append(padding + cell if right else cell + padding)
    return _GAP.join(padded).rstrip()


def _numeric(result: Result) -> list[bool]:
    kinds = [{type(row[n]) for row in result.rows} - {type(None)} for n in range(len(result.columns))]
    return [bool(found) and found <= {int, float} for found in kinds]


def _one_line(value: Any) -> str:
    return printable(_text(value).replace("\n", "\\n").replace("\t", "\\t"))


def _width(cells: Iterable[str]) -> int:
    return max(map(cell_len, cells), default=0)


def _span(widths: Iterable[int]) -> int:
    return sum(width + len(_GAP) for width in widths) - len(_GAP)


def _bold(text: str) -> str:
    return f"\x1b[1m{text}\x1b[0m"
