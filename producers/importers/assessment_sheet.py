"""Judgements in a CSV file, as a spreadsheet saves it."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from pydantic import ValidationError

from aer.schemas.events import Assessment
from aer.schemas.fields import explain

_HEADER_WITHIN = 50
_HEADINGS = {
    "run_id": ("runid", "run", "id"),
    "name": ("name", "assessment"),
    "value": ("value", "score"),
    "assessor": ("assessor", "reviewer"),
    "reason": ("reason", "comment", "note", "notes"),
}
# Spreadsheets write TRUE and FALSE in their own language.
_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "right", "correct", "pass", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "n", "wrong", "incorrect", "fail", "falsch", "faux", "falso"), 0.0),
}
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,4})?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[,. '’])\d{3}((?P=mark)\d{3})*(?P<fraction>(?!(?P=mark))[.,]\d+)?")
_GUARDED = re.compile(r"^'(?=[ \n]*[=+\-@\t\r])")  # what aer's own CSV puts before a formula


class BadSheet(ValueError):
    """No row of the file can be trusted."""


class Judgement(NamedTuple):
    line: int
    run_id: str
    assessment: Assessment


@dataclass
class Sheet:
    judgements: list[Judgement] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)
    blank: int = 0


def judgement(name: str, value: str, assessor: str, reason: str | None, *, decimal_comma: bool = False) -> Assessment:
    """Raises ValueError, saying what is wrong."""
    name = "correct" if heading_key(name) == "correct" else name  # "Correct." would silently count in no report
    number = _number(value, unsure="" if name == "correct" else ",." if decimal_comma else ",")
    if name == "correct" and not 0 <= number <= 1:
        raise ValueError(f'"correct" is from 0 to 1, not {value[:40]}')
    try:
        return Assessment(name=name, value=number, assessor=assessor, reason=reason or None)
    except ValidationError as error:
        raise ValueError(explain(error)) from None


def read_sheet(data: bytes, names: Sequence[str] = (), assessor: str = "unknown", reason: str | None = None) -> Sheet:
    """`names` are columns of values, or the name for a `value` column. The others fill in what a row leaves blank."""
    lines = io.StringIO(sheet_text(data), newline="").readlines()
    start, delimiter, header = _header(lines, names)
    columns = {role: _position(header, headings) for role, headings in _HEADINGS.items()}
    valued = _value_columns(header, names, columns)
    rows = [(line, cells) for line, cells in sheet_rows(lines, start, delimiter) if any(cells)]
    commas = any(re.search(r"\d,\d", cell) for _, cells in rows for at, _ in valued for cell in cells[at : at + 1])
    sheet = Sheet()
    for line, cells in rows:
        if [heading_key(cell) for cell in cells] == header:  # files that were joined end to end
            continue
        if any(cells[len(header) :]):
            sheet.problems.append((line, f"it has more cells than the header; quote text that has {delimiter!r} in it"))
            continue
        cells += [""] * len(header)
        row = {role: "" if at is None else cells[at] for role, at in columns.items()}
        for at, name in valued:
            try:
                if not cells[at]:
                    sheet.blank += 1
                    continue
                name = (at == columns["value"] and row["name"]) or name
                if not row["run_id"] or not name:
                    raise ValueError(f"it has a value but no {'name' if row['run_id'] else 'run_id'}")
                by, why = row["assessor"] or assessor, row["reason"] or reason
                found = judgement(name, cells[at], by, why, decimal_comma=commas)
                sheet.judgements.append(Judgement(line, row["run_id"], found))
            except ValueError as error:
                sheet.problems.append((line, str(error)))
    return sheet


def _number(written: str, unsure: str) -> float:
    """`unsure` has the marks that could be either a decimal point or a separator of thousands."""
    text = " ".join(written.casefold().replace("−", "-").lstrip("'").split())
    if text in _WORDS:
        return _WORDS[text]
    digits = text.removesuffix("%").strip()
    grouped, plain = _GROUPED.fullmatch(digits), _PLAIN.fullmatch(digits)
    if grouped and plain and (mark := grouped["mark"]) in unsure:
        whole, decimal = digits.replace(mark, ""), f"{digits}0"
        raise ValueError(f"the value {written} could be read two ways; write {whole} or {decimal}")
    if grouped and not plain:
        digits = digits.replace(grouped["mark"], "")
    if grouped or plain:
        number = float(Decimal(digits.replace(",", ".")) / (100 if text.endswith("%") else 1))
        if math.isfinite(number):
            return number
    raise ValueError(f"the value {written[:40]!r} is not a number, a percentage, true, false, yes or no")


def sheet_text(data: bytes) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise BadSheet("it is a workbook or another binary file; save it as CSV")
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise BadSheet(f"it is not valid {encoding} at byte {error.start}; save it again as CSV") from None
        return data.decode("cp1252", errors="replace")


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def _header(lines: list[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """How many lines end with the header, its delimiter and its headings. A title or a sep= line may come first."""
    csv.field_size_limit(2**31 - 1)
    values = {*_HEADINGS["value"], *map(heading_key, names or ["correct"])}
    lacking = f"no line among the first {_HEADER_WITHIN} is a header with a run_id column"
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            header = [
                heading_key(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if set(_HEADINGS["run_id"]).intersection(header):
                if values.intersection(header):
                    return number, delimiter, header
                wanted = " or ".join(map(repr, ["value", *(names or ["correct"])]))
                lacking = f"the header on line {number} has no column called {wanted}; add one, or give --name COLUMN"
    raise BadSheet(lacking if any(map(str.strip, lines)) else "it is empty")


def _position(header: list[str], headings: Sequence[str]) -> int | None:
    found = next((heading for heading in headings if heading in header), None)
    if found and header.count(found) > 1:
        raise BadSheet(f"it has {header.count(found)} columns called {found!r}; keep one")
    return header.index(found) if found else None


def _value_columns(header: list[str], names: Sequence[str], columns: dict[str, int | None]) -> list[tuple[int, str]]:
    """Where the values are, each with the name of its assessment if the row gives none."""
    own = {name: _position(header, [heading_key(name)]) for name in names or ["correct"]}
    found = [(at, name) for name, at in own.items() if at is not None]
    value = columns["value"]
    if value is not None and not found and len(own) == 1:
        return [(value, next(iter(own)) if names or columns["name"] is None else "")]
    if missing := [name for name, at in own.items() if at is None]:
        raise BadSheet(f"it has no column called {missing[0]!r}")
    if value is not None and not names:
        raise BadSheet(f"it has both {header[value]!r} and 'correct' columns; remove one, or give --name COLUMN")
    return found


def sheet_rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [_GUARDED.sub("", cell).strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise BadSheet(f"the quotation marks in the row on line {line} do not pair up ({error})") from None
