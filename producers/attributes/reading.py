"""Reads attribute values, which may be missing, of the wrong type, or JSON inside text."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from aer.producers.values import as_text
from aer.schemas.fields import MAX_COUNT

_MAX_PARSED = 16 * 2**20
_MAX_SEGMENTS = 16


def decoded(value: Any) -> Any:
    """The object or list that a text holds as JSON, else the value as it is."""
    if isinstance(value, str) and len(value) <= _MAX_PARSED and value.lstrip()[:1] in ("{", "["):
        try:
            return from_json(value, cache_strings="keys")
        except (ValueError, TypeError):  # the quicker reader also refuses deep nesting and half a surrogate pair
            with suppress(ValueError, RecursionError):
                return json.loads(value)
    return value


def fields_of(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        value = decoded(value)
    return value if isinstance(value, dict) else {}


def items_of(value: object) -> list[Any]:
    if isinstance(value, str):
        value = decoded(value)
    return value if isinstance(value, list) else [] if value is None else [value]


def pick(holder: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        if name in holder and (value := holder[name]) is not None and value != "":
            return value
    return None


def text(value: object) -> str | None:
    return None if value is None else as_text(value)


def table_text(table: Mapping[str, Any]) -> str:
    """A table as JSON text, as `as_text` gives it.

    It is quicker if the table is flat and no float needs an exponent.
    """
    if type(table) is not dict:
        return as_text(table)
    for name, value in table.items():
        kind = type(value)
        plain = kind is str or (kind in (int, float, bool) and (not value or 1e-4 <= abs(value) < 1e15))
        if not plain or type(name) is not str:
            return as_text(table)
    try:
        return to_json(table).decode()
    except PydanticSerializationError:  # half a surrogate pair
        return as_text(table)


def amount(value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= MAX_COUNT and not isinstance(value, bool) else None


def unflattened(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.role` and `prefix.1.tool_calls.0.id` spell out."""
    root: dict[str, Any] = {}
    prefix += "."
    for name, value in attributes.items():
        if name.startswith(prefix) and name[len(prefix) : len(prefix) + 1].isdecimal():
            *path, last = name[len(prefix) :].split(".", _MAX_SEGMENTS)
            holder = root
            for segment in path:
                if type(holder.get(segment)) is not _Branch:
                    holder[segment] = _Branch()
                holder = holder[segment]
            holder.setdefault(last, value)
    return _in_order(root)


class _Branch(dict[str, Any]):
    """A node made while unflattening, as against an attribute's own object, which must not be written to."""


def _in_order(numbered: dict[str, Any]) -> list[Any]:
    return [_with_lists(numbered[key]) for key in sorted(numbered, key=lambda key: (len(key), key))]


def _with_lists(value: Any) -> Any:
    if type(value) is not _Branch:
        return value
    return _in_order(value) if all(map(str.isdecimal, value)) else {k: _with_lists(v) for k, v in value.items()}
