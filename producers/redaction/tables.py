"""Finds the secrets in a table's column, where the name stands once, in the heading."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from aer.producers.redaction.fields import Field
from aer.producers.redaction.markers import FIELD, Found
from aer.producers.redaction.names import Kind
from aer.producers.redaction.values import is_mixed, is_random

Named = Callable[[str], Field | None]

_NAME = r'"?[A-Za-z_][\w .-]{0,60}+"?'
# No space may follow a comma, or a line of a function's arguments would be a heading.
_HEADING = re.compile(
    rf"^(?:{_NAME}(?P<sign>[,\t]){_NAME}(?:(?P=sign){_NAME})*+"
    rf"|[ |]*+{_NAME}(?: *+\| *+{_NAME})++[ |]*+\r?\n[ |+:]*+-[ |+:-]*+)\r?\n",
    re.MULTILINE,
)
_CELL = {
    sign: re.compile(rf'(?:^|[{sign}]) *+(?:"(?P<quoted>(?:[^"\n]|"")*+)"|(?P<bare>[^{sign}\r\n]*+))', re.MULTILINE)
    for sign in ",\t|"
}
_IDENTIFIER = re.compile(r"[A-Z][A-Z\d]{0,11}(?:_[A-Z\d]{1,12})+|[a-z]+(?:\ds?)?(?:[_/-][a-z\d]{1,12})+")
# Unless its table lists accounts, such a column holds a tokenizer's pieces, coins, design tokens or ways to sign in.
_AMBIGUOUS = re.compile(r"token|auth", re.IGNORECASE)
_ACCOUNT = re.compile(r"user|login|mail|account|^id$", re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_SCALAR = re.compile(rf"{_STRING}|[\w.+-]++")
_JSON_HEADING = re.compile(
    rf'(?P<names>\[\s*+(?:{_NAME}\s*+,\s*+)++{_NAME}\s*+\])\s*+,\s*+(?:"(?:rows|data|values)"\s*+:\s*+\[\s*+)?(?=\[)'
)
_JSON_ROW = re.compile(rf"\[(?:\s*+(?:{_SCALAR.pattern})\s*+,?)*+\]\s*+,?\s*+")


class _Column(NamedTuple):
    position: int
    field: Field
    is_ambiguous: bool

    def hides(self, cell: str) -> bool:
        """Whether a cell is a secret.

        The heading may be the first of several pairs, with more names below it, so a value must look like a secret.
        """
        value = cell.strip("`*")  # Markdown's code and emphasis
        if not (is_mixed(value) and self.field.hides(value)):
            return False
        return is_random(value) or not (self.is_ambiguous or _IDENTIFIER.fullmatch(value))


def find_in_columns(text: str, named: Named) -> Iterator[Found]:
    """Finds secrets in the columns of CSV, TSV, Markdown and SQL shells' output.

    A table ends at a line with another number of cells.
    """
    at = 0
    while heading := _HEADING.search(text, at):
        sign, at = heading["sign"] or "|", heading.end()
        names = [text[start:end] for start, end in _cells(text, heading.start(), sign)]
        columns = _secret_columns(names, named)
        while columns and len(cells := _cells(text, at, sign)) == len(names):
            for column in columns:
                if column.hides(text[slice(*cells[column.position])]):
                    yield *cells[column.position], FIELD
            at = text.find("\n", at) + 1 or len(text)


def find_in_rows(text: str, named: Named) -> Iterator[tuple[int, int]]:
    """Where the secret strings start and end, in JSON that has a list of names and then lists of values."""
    at = 0
    while heading := _JSON_HEADING.search(text, at):
        names, at = _SCALAR.findall(heading["names"]), heading.end()
        columns = _secret_columns([name.strip('"') for name in names], named)
        while columns and (row := _JSON_ROW.match(text, at)):
            if len(cells := [*_SCALAR.finditer(text, *row.span())]) != len(names):
                break
            for column in columns:
                if (cell := cells[column.position])[0][0] == '"' and column.hides(cell[0][1:-1]):
                    yield cell.span()
            at = row.end()


def _cells(text: str, line_start: int, sign: str) -> list[tuple[int, int]]:
    line_end = end if (end := text.find("\n", line_start)) >= 0 else len(text)
    cells = _CELL[sign].finditer(text, line_start, line_end)
    return [
        (start := cell.start(str(cell.lastgroup)), start + len(cell[str(cell.lastgroup)].rstrip())) for cell in cells
    ]


def _secret_columns(names: list[str], named: Named) -> list[_Column]:
    kinds = (Kind.PASSWORD, Kind.SECRET, Kind.TOKEN)
    of_accounts = any(map(_ACCOUNT.search, names))
    return [
        _Column(position, field, is_ambiguous=not of_accounts and _AMBIGUOUS.fullmatch(name) is not None)
        for position, name in enumerate(names)
        if (field := named(name)) and field.kind in kinds
    ]
