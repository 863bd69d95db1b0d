"""The rows of a JSON, JSON Lines or CSV file, as people save them, with their line numbers."""

import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from aer.producers.importers.files.csv_table import HEADER_WITHIN, Contents, find_table, heading_key, table_text
from aer.producers.importers.files.json_text import Cursor
from aer.producers.importers.files.streams import READ_ERRORS, Stream, decompressed
from aer.producers.importers.outcomes import BadRecord
from aer.schemas.errors import BadInput

MAX_BYTES = 256 * 2**20
_PROBLEMS_SHOWN = 10
_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*["}\']|\[\s*[\[\]{"\d])')
_WRAPPER = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')

Problems = list[tuple[int, str]]


class Row(NamedTuple):
    """One row's fields by name. In a CSV file every value is text, a blank cell is "", and `typed` is False."""

    line: int
    fields: dict[str, Any]
    typed: bool = True


def read_rows(path: Path, headings: Collection[str], contents: Contents) -> list[Row]:
    """Reads a file's rows, in whichever form its content has. Raises `BadInput`, naming the line.

    A row is expected to have one of `headings`, compared by `heading_key`. That tells a CSV header from a title
    above it, and a single JSON row from an object that wraps a list of them. `contents` describes a CSV's columns.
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
        text = table_text(data)
        is_json = _JSON_START.match(text) or {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes[-1:])
        rows, problems = _json_rows(text, keys) if is_json else _csv_rows(text, keys, headings, contents)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    if problems:
        raise bad_rows(path, problems)
    return rows


def bad_rows(path: Path, problems: Problems) -> BadInput:
    """One error for all of a file's problems, so that they can be mended in one go."""
    lines = [f"{path}, line {line}: {problem}" for line, problem in sorted(problems)[:_PROBLEMS_SHOWN]]
    more = [f"and {len(problems) - len(lines):,} more"] * (len(problems) > len(lines))
    return BadInput("\n".join([*lines, *more]))


def _json_rows(text: str, keys: set[str]) -> tuple[list[Row], Problems]:
    cursor = _cursor(text)
    try:
        values = list(_values(cursor))
    except BadRecord as error:
        return [], [(cursor.line, str(error))]
    if len(values) == 1 and (start := _wrapped_at(text, values[0][1], keys)) is not None:
        values = list(_items(_cursor("\n" * text.count("\n", 0, start) + text[start:])))
    odd = [(line, "a row must be a JSON object") for line, value in values if not isinstance(value, dict)]
    return [Row(line, value) for line, value in values], odd


def _cursor(text: str) -> Cursor:
    return Cursor(Stream(io.BytesIO(text.encode())))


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


def _csv_rows(text: str, keys: set[str], headings: Collection[str], contents: Contents) -> tuple[list[Row], Problems]:
    if not (table := find_table(text, keys.intersection)):
        names = ", ".join(headings)
        raise BadInput(f"it is not JSON, and no line among its first {HEADER_WITHIN} is a header with one of: {names}")
    if twice := [table.headings[at] for at, key in enumerate(table.keys) if key and table.keys.count(key) > 1]:
        return [], [(table.line, f"more than one column is called {twice[0]!r}; keep one")]
    rows, problems = table.rows(contents)
    named = [(at, heading) for at, heading in enumerate(table.headings) if heading]
    return [Row(row.line, {name: row.cells[at] for at, name in named}, typed=False) for row in rows], problems
