"""The one CSV reader: a header and its rows, as spreadsheets save them and people type them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from aer.producers.text_files import text_of
from aer.schemas.errors import BadInput

HEADER_WITHIN = 50
REMARKS = ("reason", "comment", "note", "notes")
_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")
_GUARDED = re.compile(r"^'(?=[ \n]*[=+\-@\t\r])")  # what aer's own CSV puts before a formula
_BEFORE_COMMA = re.compile(r"[+\-−$€£]?\d+")
_AFTER_COMMA = re.compile(r"(\d+|\d{3}\.\d+) ?%?")


class CsvRow(NamedTuple):
    """One row of a CSV file.

    `cells` has one for each heading, and any that were `written` beyond them. `source` is the row's own text.
    """

    line: int
    cells: list[str]
    written: int
    source: str


class Contents(NamedTuple):
    """What columns hold, by `heading_key`. This tells where a delimiter that was not quoted may have split a cell.

    A `checked` column takes few values, so its reader would refuse whatever slid into it.
    """

    prose: Collection[str] = ()
    numbers: Collection[str] = ()
    checked: Collection[str] = ()


@dataclass(frozen=True)
class Table:
    """A CSV file whose header is on `line`. `keys` are its headings by `heading_key`."""

    line: int
    headings: list[str]
    keys: list[str]
    delimiter: str
    lines: list[str]

    def rows(self, contents: Contents) -> tuple[list[CsvRow], list[tuple[int, str]]]:
        """The rows that fit the header, and the line and problem of each other. Raises `BadInput` for an open quote."""
        rows = list(self._parsed())
        splits = _Splits(self, rows, contents)
        judged = [(row, splits.problem(row)) for row in rows]
        return [row for row, problem in judged if not problem], [(row.line, why) for row, why in judged if why]

    def _parsed(self) -> Iterator[CsvRow]:
        """Every row but blank ones, the end of a Markdown fence, and the repeated headers of files that were joined."""
        reader = csv.reader(self.lines[self.line :], delimiter=self.delimiter, skipinitialspace=True, strict=True)
        start = self.line
        try:
            for written in reader:
                cells, end = [_GUARDED.sub("", cell).strip() for cell in written], self.line + reader.line_num
                if any(cells) and cells != ["```"] and not self._is_header(cells):
                    padding = [""] * (len(self.keys) - len(cells))
                    yield CsvRow(start + 1, cells + padding, len(cells), "".join(self.lines[start:end]))
                start = end
        except csv.Error as error:
            raise BadInput(f"the quotation marks in the row on line {start + 1} do not pair up ({error})") from None

    def _is_header(self, cells: list[str]) -> bool:
        return len(cells) == len(self.keys) > 1 and all(map(str.__eq__, map(heading_key, cells), self.keys))


def heading_key(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def table_text(data: bytes) -> str:
    """The text of a file of rows. Raises `BadInput` if it has none."""
    if data.startswith(_BINARY):
        raise BadInput("it is a workbook or another binary file; save it as CSV")
    if not (text := text_of(data)).strip():
        raise BadInput("it is empty")
    return text


def find_table(text: str, is_header: Callable[[set[str]], object]) -> Table | None:
    """Finds the first line whose keys are a header's, and its delimiter. A title or a sep= line may come before it."""
    csv.field_size_limit(2**31 - 1)
    lines = io.StringIO(text, newline="").readlines()
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        readings = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
        for delimiter, headings in sorted(readings.items(), key=lambda reading: -len(reading[1])):
            if is_header(set(keys := [heading_key(heading) for heading in headings])):
                return Table(number, [heading.strip() for heading in headings], keys, delimiter, lines)
    return None


class _Splits:
    """Finds the rows in which a delimiter that was not quoted has split a cell.

    Most such rows have more cells than the header. One that left an optional column blank fits, so it is told by the
    two halves: they look like one number or one phrase, and the file's other rows do not write that column so.
    """

    def __init__(self, table: Table, rows: list[CsvRow], contents: Contents) -> None:
        self._table, self._rows, self._contents = table, rows, contents
        keys = table.keys
        usual = Counter(row.written for row in rows).most_common(1)
        self._usual_width = max([len(keys), *(width for width, _ in usual)])
        last_checked = max((at for at, key in enumerate(keys) if key in contents.checked), default=0)
        inner = range(last_checked, len(keys) - 1)
        self._numbers = {at: self._takes_digits(at + 1) for at in inner if keys[at] in contents.numbers}
        self._phrases = [at for at in inner if keys[at] in contents.prose and not self._typed_with_spaces(at)]

    def problem(self, row: CsvRow) -> str | None:
        delimiter, headings = self._table.delimiter, self._table.headings
        if any(row.cells[len(headings) :]):
            return f"it has more cells than the header; quote text that has {delimiter!r} in it"
        for at, takes_digits in self._numbers.items():
            left, right = row.cells[at : at + 2]
            halves = _BEFORE_COMMA.fullmatch(left) and _AFTER_COMMA.fullmatch(right) and self._joined(row, at, ",")
            if halves and (row.written > self._usual_width or not takes_digits):
                return _split(f"{left},{right}", right, headings[at + 1])
        for at in self._phrases:
            left, right = row.cells[at : at + 2]
            if self._spaced(row, at) and left[-1] not in "?!.:" and not self._spaced_from_start(row, at):
                return _split(f"{left[-30:]}{delimiter} {right[:30]}", right[:30], headings[at + 1])
        return None

    def _takes_digits(self, at: int) -> bool:
        """Whether bare digits are usual in a column: never as a remark, and as other prose only if in every row."""
        key, cells = self._table.keys[at], [row.cells[at] for row in self._rows]
        digits = sum(1 for cell in cells if _AFTER_COMMA.fullmatch(cell))
        if key in REMARKS:
            return False
        if key in self._contents.prose:
            return digits == len(cells) > 1
        return key in self._contents.numbers or digits > sum(any(map(str.isalpha, cell)) for cell in cells)

    def _typed_with_spaces(self, at: int) -> bool:
        """Whether a space after this column's delimiter is the file's habit: in the header, or in most rows."""
        header, spaced = self._table.lines[self._table.line - 1], sum(self._spaced(row, at) for row in self._rows)
        return f"{self._table.delimiter} " in header or spaced > max(1, len(self._rows) / 2)

    def _spaced_from_start(self, row: CsvRow, at: int) -> bool:
        """Whether a space after each delimiter is this row's habit, even after a cell that is no prose."""
        all_prose = all(key in self._contents.prose for key in self._table.keys[:at])
        return not all_prose and all(self._spaced(row, earlier) for earlier in range(at))

    def _spaced(self, row: CsvRow, at: int) -> bool:
        return self._joined(row, at, f"{self._table.delimiter} ")

    def _joined(self, row: CsvRow, at: int, between: str) -> bool:
        """Whether this cell and the next are written with only `between` to part them, and so without quotes."""
        left, right = row.cells[at : at + 2]
        if not (left and right and (joined := left + between + right) in row.source):
            return False
        mark = self._table.delimiter
        written = re.findall(rf'[{mark}]( *"(?:[^"]|"")*+"|[^{mark}]*)', mark + row.source)
        return mark.join(written[at : at + 2]).rstrip().endswith(joined)


def _split(whole: str, right: str, heading: str) -> str:
    return f"{whole!r} may be one cell that slid into {heading!r}; quote it, or quote {right!r} if that is a cell"
