"""A field's shape in ClickHouse's terms: the type in which to read it, and the limits on its values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from aer.schemas.codec import Shape, shapes_of

_TYPES = {str: "String", int: "Int64", float: "Float64", bool: "Bool"}
_BEYOND = {
    "ge": "x < {}",
    "le": "x > {}",
    "lt": "x >= {}",
    "min_length": "lengthUTF8(x) < {}",
    "max_length": "length(x) > {}",  # in bytes, which is stricter
}
_ODD_FLOAT = "NOT (x = 0 OR abs(x) BETWEEN 1e-5 AND 1e15)"  # not finite, or written with an exponent


def column_type(shape: Shape) -> str:
    if shape.type is list:
        return f"Array({column_type(shape.parts[0])})"
    if shape.type is dict:
        return f"Map(String, {column_type(shape.parts[1])})"
    found = f"Tuple({members(shapes_of(shape.type))})" if shape.is_record else _TYPES[shape.type]
    return f"Nullable({found})" if shape.nullable else found


def members(fields: Mapping[str, Shape]) -> str:
    """The names and types in a tuple of these fields."""
    return ", ".join(f"{name} {column_type(shape)}" for name, shape in fields.items())


def float_names(fields: Iterable[tuple[str, Shape]]) -> Iterator[str]:
    """The names of the fields that hold a float, at any depth."""
    for name, shape in fields:
        if shape.type is float:
            yield name
        yield from float_names(shapes_of(shape.type).items() if shape.is_record else [(name, x) for x in shape.parts])


def faults(values: Mapping[str, Shape]) -> list[str]:
    """Conditions, of which one is true if any of these expressions is not plainly within its shape.

    Values with the same limits are tested together, since ClickHouse takes longer to plan a test than to run it.
    """
    by_fault: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name, shape in values.items():
        for fault, value, is_list in _leaves(name, shape, in_list=False):
            by_fault[fault][is_list].append(value)
    return [
        f"arrayExists(x -> {fault}, arrayConcat([{', '.join(single)}]{''.join(f', {each}' for each in lists)}))"
        for fault, (single, lists) in by_fault.items()
    ]


def _leaves(value: str, shape: Shape, in_list: bool) -> Iterator[tuple[str, str, bool]]:
    if shape.is_record:
        for name, inner in shapes_of(shape.type).items():
            if inner.nullable and inner.type in (list, dict):  # null would be read as empty
                yield "x", f"{value} IS NOT NULL AND empty({value}.{name})", in_list
            yield from _leaves(f"{value}.{name}", inner, in_list)
    elif shape.type is list:
        yield from _leaves(value, shape.parts[0], in_list=True)
    elif shape.type is dict:  # Python keeps only the last of a repeated key
        yield "x", f"arrayUniq(mapKeys({value})) < length({value})", in_list
    else:
        beyond = [_BEYOND[name].format(limit) for name, limit in shape.limits if name != "allow_inf_nan"]
        beyond += [f"x NOT IN {list(shape.choices)}"] * bool(shape.choices) + [_ODD_FLOAT] * (shape.type is float)
        if beyond:
            yield " OR ".join(beyond), value, in_list
