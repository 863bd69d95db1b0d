"""Pairs from a JSON, JSON Lines or CSV file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from aer.evaluation.preferences.pairs import Pair, Winner
from aer.evaluation.preferences.winners import HOW_TO_STATE, code, coding, majority
from aer.evaluation.row_files import Row, bad_rows, read_rows
from aer.producers.importers.files.csv_table import Contents, heading_key
from aer.schemas.errors import BadInput

Columns = Mapping[str, str | Sequence[str]]
_HEADINGS_SHOWN = 20


def read_pairs(path: str | Path, columns: Columns = MappingProxyType({}), *, unlabelled: bool = False) -> list[Pair]:
    """One pair for each row, in the file's order. Raises `BadInput`, naming the lines of bad rows.

    `columns` gives the file's names for the fields of `Pair`. Several for `winner` vote, and several for `task`,
    `reason` or `group` are joined. Its `winner_values` are what stands for a, for b and perhaps for a tie.
    With `unlabelled`, a row may lack a winner.
    """
    path, given = Path(path), {field: _listed(names) for field, names in columns.items() if names}
    stated = given.pop("winner_values", [])
    if unknown := sorted(given.keys() - set(Pair._fields)):
        raise BadInput(f"a pair has no field {unknown[0]!r}; it has {', '.join(Pair._fields)}")
    named = {field: given.get(field, [field]) for field in Pair._fields}
    if len(sides := named["a"] + named["b"]) != 2 or len({heading_key(side) for side in sides}) != 2:
        raise BadInput("a and b must be one column each, and not the same one")
    rows = _rows(path, named)
    needed = {"task", "a", "b", *given} - {"winner"} | (set() if unlabelled else {"winner"})
    cells = _cells(path, rows, named, needed)
    used = {found for row in cells for vote in row["winner"] if (found := code(vote))}
    try:
        meanings = coding(used, stated[0].split(",") if len(stated) == 1 else stated, *sides)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    pairs, problems = [], []
    for row, values in zip(rows, cells, strict=True):
        try:
            pairs.append(_pair(values, named, meanings, unlabelled))
        except ValueError as error:
            problems.append((row.line, str(error)))
    if problems:
        raise bad_rows(path, problems)
    return pairs


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _rows(path: Path, named: Mapping[str, list[str]]) -> list[Row]:
    keys = {field: [heading_key(name) for name in names] for field, names in named.items()}
    contents = Contents(prose=[*keys["task"], *keys["a"], *keys["b"], *keys["reason"]], checked=keys["winner"])
    try:
        rows = read_rows(path, [*named["a"], *named["b"], *named["winner"]], contents)
    except BadInput as error:
        advice = ". Name the file's columns with --task, --a, --b and --winner" * ("is a header" in str(error))
        raise BadInput(f"{error}{advice}") from None
    if not rows:
        raise BadInput(f"{path} has no pairs")
    return rows


def _cells(
    path: Path, rows: Sequence[Row], named: Mapping[str, list[str]], needed: set[str]
) -> list[dict[str, list[Any]]]:
    """Each row's values for each field, without nulls. Case and spacing count only between columns that are alike."""
    keys = {heading: heading_key(heading) for heading in dict.fromkeys(name for row in rows for name in row.fields)}

    def spellings(field: str, name: str) -> list[str]:
        alike = sorted((one for one, key in keys.items() if key == heading_key(name)), key=lambda one: one != name)
        if field in needed and not alike:
            has = ", ".join(repr(heading[:40]) for heading in list(keys)[:_HEADINGS_SHOWN])
            raise BadInput(f"{path} has no column {name!r}. It has {has}; name the right one with --{field}")
        return alike

    sources = {field: [spellings(field, name) for name in names] for field, names in named.items()}

    def values(row: Row, field: str) -> list[Any]:
        found = (next((row.fields[one] for one in alike if one in row.fields), None) for alike in sources[field])
        return [value for value in found if value is not None]

    return [{field: values(row, field) for field in named} for row in rows]


def _pair(
    values: Mapping[str, list[Any]], named: Mapping[str, list[str]], meanings: Mapping[str, Winner], unlabelled: bool
) -> Pair:
    for field in ("task", "a", "b"):
        if not values[field]:
            raise ValueError(f'{named[field][0]!r} is missing or null; for an empty text, write ""')
    votes = []
    for vote in values["winner"]:
        if (found := code(vote)) is not None:
            if found not in meanings:
                raise ValueError(f"the winner {_text(vote)[:40]!r} is not a, b or tie. {HOW_TO_STATE}")
            votes.append(meanings[found])
    if not votes and not unlabelled:
        raise ValueError(f"it has no winner in {named['winner'][0]!r}; give a, b or tie, or remove the row")
    task, reason, group = (_joined(values[field]) for field in ("task", "reason", "group"))
    return Pair(task, _text(values["a"][0]), _text(values["b"][0]), majority(votes), reason or None, group or None)


def _joined(values: Sequence[Any]) -> str:
    return "\n\n".join(text for text in map(_text, values) if text.strip())


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON can hold half of a character
