"""Reads the current version of a record straight into its model, several times quicker than fastavro and pydantic.

A reader is Python source, written from the model's annotations and never from anything received. It takes only
what is plainly valid. For all else it raises one of `DECLINED`, and the decoder's general path has the last word.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from aer.schemas.events import Event
from aer.schemas.fields import SLOT_SETTERS, TIMESTAMP, Record

DECLINED = (ValueError, LookupError, struct.error)
Reader = Callable[[bytes, int], tuple[Any, int]]
"""From bytes and a position: the record, and the position after it, which is past the end if it was cut short."""

# Neighbouring fields that one message usually has in common with the last. None may hold a list or a record.
_REPEATED: dict[type[Record], list[tuple[str, ...]]] = {
    Event: [
        ("investigation_id", "run_id"),
        ("run_started_at", "agent", "agent_version", "model", "prompt_version", "origin", "backfill"),
    ]
}
_CHECKS = {
    "ge": "v >= {}",
    "le": "v <= {}",
    "lt": "v < {}",
    "min_length": "len(v) >= {}",
    "max_length": "len(v) <= {}",
    "allow_inf_nan": "({} or isfinite(v))",
}


def _long(data: bytes, at: int) -> tuple[int, int]:
    bits = shift = 0
    for byte in data[at : at + 10]:
        if byte < 128:
            bits |= byte << shift
            if bits >> 64:
                break
            return ~(bits >> 1) if bits & 1 else bits >> 1, at + shift // 7 + 1
        bits |= (byte - 128) << shift
        shift += 7
    raise ValueError


def _instant(data: bytes, at: int) -> tuple[int, int]:
    """Any time from 1979 on takes eight bytes, whose groups of seven bits are joined in three steps."""
    bits = int.from_bytes(data[at : at + 8], "little")
    if bits & 0x8080808080808081 != 0x0080808080808080:
        return _long(data, at)
    bits = bits & 0x007F007F007F007F | (bits & 0x7F007F007F007F00) >> 1
    bits = bits & 0x00003FFF00003FFF | (bits & 0x3FFF00003FFF0000) >> 2
    return (bits & 0x0FFFFFFF | bits >> 32 << 28) >> 1, at + 8


def _size(data: bytes, at: int) -> tuple[int, int]:
    if data[at] & 1:  # negative
        raise ValueError
    return _long(data, at)


# Each leaves a value in `v`, and `at` just after it.
_SIZE = [
    "if (n := one_byte[data[at]]) is not None: at += 1",
    "elif (n := low_byte[data[at]]) is not None and (v := data[at + 1]) < 128: n += v * 64; at += 2",
    "else: n, at = size(data, at)",
]
_PRIMITIVES: dict[Any, list[str]] = {
    bool: ["v = (False, True)[data[at]]; at += 1"],
    int: ["if (v := one_byte[data[at]]) is not None: at += 1", "else: v, at = long(data, at)"],
    float: ["v, = double(data, at); at += 8"],
    bytes: [*_SIZE, "v = data[at : (at := at + n)]"],
    str: [*_SIZE, "v = data[at : (at := at + n)].decode()"],
}
_NAMES = {
    # What a byte is worth as the whole of a number that is not negative, and as the first of several.
    "one_byte": [byte // 2 if byte & 129 == 0 else None for byte in range(256)],
    "low_byte": [byte // 2 - 64 if byte & 129 == 128 else None for byte in range(256)],
    "long": _long,
    "instant": _instant,
    "size": _size,
    "double": struct.Struct("<d").unpack_from,
    "isfinite": math.isfinite,
    "new": object.__new__,
    **SLOT_SETTERS,
}


@cache
def reader(model: type[Record]) -> Reader:
    """Raises TypeError for a model with a constraint or validator that a reader would not apply."""
    hints, decorators = get_type_hints(model, include_extras=True), model.__pydantic_decorators__
    validators = list(decorators.model_validators.values())
    if decorators.field_validators or any(each.info.mode != "after" for each in validators):
        raise TypeError(f"{model.__name__} has a validator that its reader cannot apply")
    blank = {name: info.default if name == "kind" else None for name, info in model.model_fields.items()}
    names = {**_NAMES, "model": model, "blank": blank, "given": set(blank), "checks": [v.func for v in validators]}
    reads = {}
    for name, info in model.model_fields.items():
        if info.metadata and get_origin(hints[name]) is not Annotated:
            raise TypeError(f"the constraints of {model.__name__}.{name} must be in its annotation")
        if name != "kind":  # in Avro, the union branch says it
            reads[name] = _into(f"fields[{name!r}]", hints[name], names)
    for first, *rest in _REPEATED.get(model, ()):
        reads[first] = _remembered([first, *rest], [*reads[first], *chain(*map(reads.pop, rest))], names)
    body = [
        "fields = blank.copy()",
        *chain(*reads.values()),
        "record = new(model)",  # `unchecked`, spared a call
        "set_dict(record, fields); set_pydantic_fields_set(record, given)",
        "set_pydantic_extra(record, {}); set_pydantic_private(record, None)",
        *(f"record = checks[{index}](record)" for index in range(len(validators))),
        "return record, at",
    ]
    exec(compile("\n".join(["def read(data, at):", *_indented(body)]), f"<{model.__name__} reader>", "exec"), names)
    read: Reader = names["read"]
    return read


def _remembered(fields: Sequence[str], read: Sequence[str], names: dict[str, Any]) -> list[str]:
    """Where the bytes are those of last time, so are the values. One tuple holds both, so threads may share it."""
    last, targets = f"last_{fields[0]}", ", ".join(f"fields[{name!r}]" for name in fields)
    names[last] = [(b"", None)]
    return [
        f"text, values = {last}[0]",
        "if values and data.startswith(text, at):",
        f"    {targets} = values; at += len(text)",
        "else:",
        *_indented(["start = at", *read, f"if at <= len(data): {last}[0] = data[start:at], ({targets})"]),
    ]


def _into(field: str, hint: Any, names: dict[str, Any]) -> list[str]:
    if get_origin(hint) not in (Union, UnionType) or NoneType not in get_args(hint):
        return [*_value(hint, names), f"{field} = v"]
    (present,) = set(get_args(hint)) - {NoneType}
    branch = ["if v != 2: raise ValueError", *_value(present, names), f"{field} = v"]
    return ["v = data[at]; at += 1", "if v:", *_indented(branch)]


def _value(hint: Any, names: dict[str, Any], depth: int = 0) -> list[str]:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        read = ["v, at = instant(data, at)"] if TIMESTAMP in args else _value(args[0], names, depth)
        return [*read, *(f"if not {check}: raise ValueError" for check in _checks(args[1:]))]
    if origin is Literal:
        return [*_PRIMITIVES[str], f"if v not in {args!r}: raise ValueError"]
    if origin is list or origin is dict:
        return _collection(args, names, depth)
    if origin in (Union, UnionType):
        names["branches"] = {2 * index: reader(branch) for index, branch in enumerate(args)}
        return ["v, at = branches[data[at]](data, at + 1)"]
    if hint in _PRIMITIVES:
        return _PRIMITIVES[hint]
    names[f"read_{hint.__name__}"] = reader(hint)
    return [f"v, at = read_{hint.__name__}(data, at)"]


def _collection(args: Sequence[Any], names: dict[str, Any], depth: int) -> list[str]:
    """Blocks of items, each after its count, until a count of zero."""
    items, key, item = f"items{depth}", f"key{depth}", _value(args[-1], names, depth + 1)
    if len(args) == 1:
        empty, each = "[]", [*item, f"{items}.append(v)"]
    else:
        empty, each = "{}", [*_value(args[0], names), f"{key} = v", *item, f"{items}[{key}] = v"]
    block = [*_SIZE, "if not n: raise ValueError", "for _ in range(n):", *_indented(each)]
    return [f"{items} = {empty}", "while data[at]:", *_indented(block), f"v = {items}; at += 1"]


def _checks(annotations: Sequence[Any]) -> Iterator[str]:
    for annotation in annotations:
        if isinstance(annotation, str):
            continue
        for constraint in annotation.metadata if isinstance(annotation, FieldInfo) else [annotation]:
            checks = [
                text.format(getattr(constraint, name)) for name, text in _CHECKS.items() if hasattr(constraint, name)
            ]
            if not checks:
                raise TypeError(f"a reader cannot check {constraint!r}")
            yield from checks


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]
