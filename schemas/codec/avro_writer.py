"""Writes records as Avro, byte for byte as fastavro would.

Most of a record's fields are null, and fastavro searches a union for each. This starts from the bytes of an empty
record and visits only the fields that a datum has. It is for our own schemas, and for data that a model has checked.
"""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

Write = Callable[[Any], bytes]

_END = b"\0"  # of an array or a map
_LOW_GROUPS = struct.Struct("3B").pack


def long(number: int) -> bytes:
    rest = number << 1 if number >= 0 else ~(number << 1)
    if not (high := rest >> 21):
        return _groups(rest)
    if high >> 43:
        raise OverflowError(f"{number} does not fit in an Avro long")
    low = rest & 0x1FFFFF  # times within a second differ only here, so the rest is remembered
    return _LOW_GROUPS(low & 127 | 128, low >> 7 & 127 | 128, low >> 14 | 128) + _groups(high)


@lru_cache(maxsize=1_024)
def _groups(rest: int) -> bytes:
    groups = []
    while rest > 127:
        groups.append(rest & 127 | 128)
        rest >>= 7
    groups.append(rest)
    return bytes(groups)


size = lru_cache(maxsize=4_096)(long)  # for numbers that recur


def _bytes(data: bytes) -> bytes:
    return size(len(data)) + data


def string(text: str) -> bytes:
    data = text.encode()
    return size(len(data)) + data


PRIMITIVES: dict[str, Write] = {
    "long": long,
    "double": struct.Struct("<d").pack,
    "boolean": struct.Struct("?").pack,
    "string": string,
    "bytes": _bytes,
}


class RecordWriter:
    """A field that a dump leaves out is null if it can be, and else has its default. Unknown ones are passed over."""

    def __init__(self, schema: Mapping[str, Any], named: dict[str, Write] | None = None) -> None:
        named = dict(PRIMITIVES) if named is None else named
        named[f"aer.{schema['name']}"] = self.write
        self.fields: dict[str, tuple[int, bytes, Write]] = {}
        self.empty: list[Any] = []
        for place, field in enumerate(schema["fields"]):
            if isinstance(field["type"], list) and field["type"][0] == "null":
                (kind,) = field["type"][1:]
                self.fields[field["name"]] = place, long(1), _writer(kind, named)
                self.empty.append(long(0))
            else:
                self.fields[field["name"]] = place, b"", (write := _writer(field["type"], named))
                self.empty.append(write(field["default"]) if "default" in field else None)

    def write(self, record: Any) -> bytes:
        """It is a model, or its dump."""
        parts, fields = self.empty.copy(), self.fields
        for name, value in (record if type(record) is dict else vars(record)).items():
            if value is not None and name in fields:
                place, branch, write = fields[name]
                if write is string:  # the commonest by far, so it is spared two calls
                    data = value.encode()
                    parts[place] = branch + size(len(data)) + data
                else:
                    parts[place] = branch + write(value)
        return b"".join(parts)


def _writer(schema: Any, named: dict[str, Write]) -> Write:
    if isinstance(schema, str):
        return named[schema]
    if isinstance(schema, list):
        return _union(schema, named)
    if schema["type"] == "record":
        return RecordWriter(schema, named).write
    if schema["type"] == "array":
        item = _writer(schema["items"], named)
        return lambda items: b"".join((size(len(items)), *map(item, items), _END)) if items else _END
    if schema["type"] == "map":
        value = _writer(schema["values"], named)
        return lambda table: (
            b"".join((size(len(table)), *(string(k) + value(v) for k, v in table.items()), _END)) if table else _END
        )
    return named[schema["type"]]


def _union(branches: list[Any], named: dict[str, Write]) -> Write:
    """Either null and one other type, or records that say by their kind which they are."""
    if branches[0] == "null":
        (write,) = (_writer(branch, named) for branch in branches[1:])
        return lambda value: size(0) if value is None else size(1) + write(value)
    kinds = {branch["name"].lower(): (long(n), _writer(branch, named)) for n, branch in enumerate(branches)}

    def write_kind(record: Any) -> bytes:
        branch, write = kinds[record["kind"] if type(record) is dict else record.kind]
        return branch + write(record)

    return write_kind
