"""Refuses a writer schema under which a few bytes could cost any amount of time, memory or stack."""

from typing import Any, NamedTuple

from aer.schemas.errors import BadMessage

_MAX_DEPTH = 50
_MAX_VALUES = 10_000
_VALUES_PER_BYTE = 4
_SMALLEST = {"null": 0, "boolean": 1, "int": 1, "long": 1, "float": 1, "double": 1, "bytes": 1, "string": 1}


class _Cost(NamedTuple):
    """The fewest bytes that a type reads, and the values that it makes, apart from those in its collections."""

    size: int
    values: int
    depth: int


def check_bounded(parsed: Any) -> None:
    """Raises `BadMessage` if a schema is unbounded. `parsed` is from fastavro, so its names are full."""
    if parsed["type"] != "record":
        raise BadMessage("its writer schema is not an Avro record schema")
    _cost(parsed, {})


def _cost(schema: Any, named: dict[str, _Cost]) -> _Cost:
    if isinstance(schema, list):
        return _choice(schema, named, lead=1)
    kind = schema if isinstance(schema, str) else schema["type"]
    if kind in _SMALLEST:
        return _Cost(_SMALLEST[kind], 1, 0)
    if isinstance(schema, str):
        if kind not in named:
            raise BadMessage(f"its writer schema has a record that holds itself, {kind!r:.100}")
        return named[kind]
    if kind in ("array", "map"):
        return _choice([schema["items" if kind == "array" else "values"]], named, lead=int(kind == "map"))
    if kind in ("enum", "fixed"):
        cost = _Cost(int(kind == "enum" or schema["size"] > 0), 1, 0)
    else:
        fields = [_cost(field["type"], named) for field in schema["fields"]]
        cost = _Cost(sum(field.size for field in fields), 1 + sum(field.values for field in fields), _around(fields))
    if cost.values > _MAX_VALUES:
        raise BadMessage(f"its writer schema has a record of over {_MAX_VALUES:,} values")
    named[schema["name"]] = cost
    return cost


def _choice(members: list[Any], named: dict[str, _Cost], lead: int) -> _Cost:
    """A union, array or map, where the data says what is read or how often. `lead` bytes come before a member."""
    costs = [_cost(member, named) for member in members]
    if any(cost.values > _VALUES_PER_BYTE * (cost.size + lead) for cost in costs):
        raise BadMessage("its writer schema has items that take almost no bytes, such as an array of nulls")
    return _Cost(1, 1, _around(costs))


def _around(parts: list[_Cost]) -> int:
    depth = 1 + max((part.depth for part in parts), default=0)
    if depth > _MAX_DEPTH:
        raise BadMessage(f"its writer schema is nested deeper than the limit of {_MAX_DEPTH} levels")
    return depth
