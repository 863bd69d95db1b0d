"""The rows of a JSON, JSON Lines or CSV file, as people save them, with their line numbers."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from aer.producers.importers.assessment_sheet import BadSheet, heading_key, sheet_rows, sheet_text
from aer.producers.importers.files.json_text import Cursor
from aer.producers.importers.files.streams import READ_ERRORS, Stream, decompressed
from aer.producers.importers.outcomes import BadRecord
from aer.schemas.errors import BadInput

MAX_BYTES = 256 * 2**20
_HEADER_WITHIN = 50
_PROBLEMS_SHOWN = 10
_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*["}\']|\[\s*[\[\]{"\d])')
_WRAPPER = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


class Row(NamedTuple):
    """In a CSV file every value is text, a blank cell is "", and `typed` is False."""

    line: int
    fields: dict[str, Any]
    typed: bool = True


def read_rows(path: Path, headings: Collection[str]) -> list[Row]:
    """The content says which form it is. Raises `BadInput`, naming the line.

    A row is expected to have one of `headings`, compared by `heading_key`. That tells a CSV header from a title
    above it, and a single JSON row from an object that wraps a list of them.
    """
    keys = {heading_key(heading) for heading in headings}
    try:
        with path.open("rb") as source:
            data = io.BufferedReader(decompressed(source)).read(MAX_BYTES + 1)
    except READ_ERRORS as error:
        why = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise BadInput(f"{path} cannot be read: {why}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB; split it")
    try:
        text = sheet_text(data)
        if not text.strip():
            raise BadSheet("it is empty")
        if _JSON_START.match(text) or {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes[-1:]):
            return _json_rows(path, text, keys)
        return _csv_rows(path, text, keys, headings)
    except BadSheet as error:
        raise BadInput(f"{path}: {error}") from None


def bad_rows(path: Path, problems: list[tuple[int, str]]) -> BadInput:
    """One error for all of a file's problems, so that they can be mended in one go."""
    lines = [f"{path}, line {line}: {problem}" for line, problem in sorted(problems)[:_PROBLEMS_SHOWN]]
    more = [f"and {len(problems) - len(lines):,} more"] * (len(problems) > len(lines))
    return BadInput("\n".join([*lines, *more]))


def _json_rows(path: Path, text: str, keys: set[str]) -> list[Row]:
    cursor = _cursor(text)
    try:
        values = list(_values(cursor))
    except BadRecord as error:
        raise bad_rows(path, [(cursor.line, str(error))]) from None
    if len(values) == 1 and (start := _wrapped_at(text, values[0][1], keys)) is not None:
        values = list(_items(_cursor("\n" * text.count("\n", 0, start) + text[start:])))
    if odd := [(line, "a row must be a JSON object") for line, value in values if not isinstance(value, dict)]:
        raise bad_rows(path, odd)
    return [Row(line, value) for line, value in values]


def _cursor(text: str) -> Cursor:
    return Cursor(Stream(io.BytesIO(text.encode(errors="surrogatepass"))))


def _values(cursor: Cursor) -> Iterator[tuple[int, Any]]:
    while char := cursor.mark():
        if char == "[":
            yield from _items(cursor)
        else:
            yield cursor.line, cursor.value()


def _items(cursor: Cursor) -> Iterator[tuple[int, Any]]:
    cursor.mark()
    cursor.take("[")
    while cursor.mark() != "]":
        yield cursor.line, cursor.value()
        if cursor.peek() != "]":
            cursor.expect(",", "',' or ']'")
    cursor.take("]")


def _wrapped_at(text: str, value: Any, keys: set[str]) -> int | None:
    """Where the list begins in {"name": ..., "cases": [rows]}."""

    def is_row(item: Any) -> bool:
        return isinstance(item, dict) and not keys.isdisjoint(map(heading_key, item))

    if not isinstance(value, dict) or is_row(value):
        return None
    lists = [any(map(is_row, member)) for member in value.values() if isinstance(member, list)]
    if sum(lists) != 1:
        return None
    depth, starts = 0, []
    for token in _WRAPPER.finditer(text):
        if token[0] == "[" and depth == 1:
            starts.append(token.start())
        depth += (token[0] in "[{") - (token[0] in "]}")
    return starts[lists.index(True)] if len(starts) == len(lists) else None


def _csv_rows(path: Path, text: str, keys: set[str], headings: Collection[str]) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    if not (found := _header(lines, keys)):
        names = ", ".join(headings)
        raise BadSheet(f"it is not JSON, and no line among its first {_HEADER_WITHIN} is a header with one of: {names}")
    start, delimiter, header = found
    named = [heading_key(heading) for heading in header]
    if twice := [heading for heading, key in zip(header, named, strict=True) if key and named.count(key) > 1]:
        raise bad_rows(path, [(start, f"more than one column is called {twice[0]!r}; keep one")])
    rows, problems = [], []
    for line, cells in sheet_rows(lines, start, delimiter):
        if not any(cells) or (len(header) > 1 and [heading_key(cell) for cell in cells] == named):
            continue  # a repeated header is of files that were joined end to end
        if any(cells[len(header) :]):
            problems.append((line, f"it has more cells than the header; quote text that has {delimiter!r} in it"))
        cells += [""] * len(header)
        rows.append(Row(line, {name: cell for name, cell in zip(header, cells, strict=False) if name}, typed=False))
    if problems:
        raise bad_rows(path, problems)
    return rows


def _header(lines: list[str], keys: set[str]) -> tuple[int, str, list[str]] | None:
    """How many lines end with the header, its delimiter and its headings. A title or a sep= line may come first."""
    csv.field_size_limit(2**31 - 1)
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        readings = [(mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])) for mark in ",;\t|"]
        delimiter, header = max(
            readings, key=lambda read: (not keys.isdisjoint(map(heading_key, read[1])), len(read[1]))
        )
        if not keys.isdisjoint(map(heading_key, header)):
            return number, delimiter, [heading.strip() for heading in header]
    return None
