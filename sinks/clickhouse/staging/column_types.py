"""The event's model in ClickHouse's terms: the types in which to read it, and the limits on its values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from aer.schemas.events import Event

Schema = dict[str, Any]

_TYPES = {"string": "String", "integer": "Int64", "number": "Float64", "boolean": "Bool"}
_BEYOND = {
    "minimum": "x < {}",
    "maximum": "x > {}",
    "exclusiveMaximum": "x >= {}",
    "minLength": "lengthUTF8(x) < {}",
    "maxLength": "length(x) > {}",  # in bytes, which is stricter
    "enum": "x NOT IN {}",
}
_NO_LIMIT = ("type", "title", "description", "default")
_ODD_FLOAT = "NOT (x = 0 OR abs(x) BETWEEN 1e-5 AND 1e15)"  # not finite, or written with an exponent


def fields_of(model: str) -> dict[str, Schema]:
    """As JSON Schema, in the order of the Avro record."""
    found = _schema() if model == "Event" else _schema()["$defs"][model]
    return {name: field for name, field in found["properties"].items() if name not in ("kind", "payload")}


def record_type(model: str) -> str:
    return f"Tuple({', '.join(f'{name} {column_type(field)}' for name, field in fields_of(model).items())})"


def column_type(field: Schema) -> str:
    values, model = _values(field)
    if model:
        found = record_type(model)
    elif values["type"] == "array":
        return f"Array({column_type(values['items'])})"
    elif values["type"] == "object":
        found = f"Map(String, {column_type(values['additionalProperties'])})"
    else:
        found = _TYPES[values["type"]]
    return f"Nullable({found})" if "anyOf" in field else found


def float_names(model: str) -> list[str]:
    """Of its own fields. No record within one that is staged as JSON has a float."""
    return [name for name, field in fields_of(model).items() if _values(field)[0].get("type") == "number"]


def faults(values: Mapping[str, Schema]) -> list[str]:
    """Conditions, of which one is true if any of these expressions is not plainly within its schema.

    Values with the same limits are tested together, since ClickHouse takes longer to plan a test than to run it.
    """
    by_fault: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name, field in values.items():
        for fault, value, is_list in _leaves(name, field, in_list=False):
            by_fault[fault][is_list].append(value)
    return [
        f"arrayExists(x -> {fault}, arrayConcat([{', '.join(single)}]{''.join(f', {each}' for each in lists)}))"
        for fault, (single, lists) in by_fault.items()
    ]


def _leaves(value: str, field: Schema, in_list: bool) -> Iterator[tuple[str, str, bool]]:
    values, model = _values(field)
    if model:
        for name, inner in fields_of(model).items():
            if "anyOf" in inner and _values(inner)[0].get("type") == "array":  # null would be read as empty
                yield "x", f"{value} IS NOT NULL AND empty({value}.{name})", in_list
            yield from _leaves(f"{value}.{name}", inner, in_list)
    elif values["type"] == "array":
        yield from _leaves(value, values["items"], in_list=True)
    elif values["type"] == "object":  # Python keeps only the last of a repeated key
        yield "x", f"arrayUniq(mapKeys({value})) < length({value})", in_list
    else:
        beyond = [_BEYOND[name].format(limit) for name, limit in values.items() if name not in _NO_LIMIT]
        if fault := " OR ".join(beyond + [_ODD_FLOAT] * (values["type"] == "number")):
            yield fault, value, in_list


def _values(field: Schema) -> tuple[Schema, str]:
    """What a field holds when it is not null, and the name of that model if it is one."""
    values: Schema = field.get("anyOf", [field])[0]
    return values, values.get("$ref", "").rpartition("/")[2]


@cache
def _schema() -> Schema:
    return Event.model_json_schema()
