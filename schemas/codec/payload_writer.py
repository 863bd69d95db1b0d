"""Writes a dumped payload as Avro and in the canonical form of its hash, in one pass.

A program fills in the same few sets of fields again and again, so each set gets a function of its own. Its source is
written from the schema, and never from the data. It is for data that a model has checked, dumped without nulls.
"""

import hashlib
import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

from pydantic_core import to_json

from aer.schemas.codec.avro_writer import PRIMITIVES, RecordWriter, Write, size
from aer.schemas.codec.hashing import HOLDERS_OF_RAW_TEXT, RAW_TEXT, canonical_json
from aer.schemas.codec.wire import current_schema
from aer.schemas.events import Event

Written = tuple[bytes, bytes]
"""The Avro, and the JSON."""

_MAX_LAYOUTS = 1_024  # of one record
_EMPTY = {"array": (b"\0", b"[]"), "map": (b"\0", b"{}")}
_TOOLS: dict[str, Any] = {"size": size, "sha256": hashlib.sha256, "to_json": to_json, "canonical_json": canonical_json}


class UnknownField(Exception):
    """The schema lacks one of the record's fields, so it is for the general writers."""


def write_payload(payload: dict[str, Any]) -> Written:
    """The Avro begins with the payload's branch of the union."""
    return _payloads()[payload["kind"]].for_layout(*payload)(payload)


@cache
def _payloads() -> dict[str, "_Record"]:
    types = {field["name"]: field["type"] for field in json.loads(current_schema(Event).text)["fields"]}
    writers, records = dict(PRIMITIVES), dict[str, _Record]()
    return {kind["name"].lower(): _Record(kind, writers, records, size(n)) for n, kind in enumerate(types["payload"])}


class _Source(NamedTuple):
    """How one field is written: a statement, then expressions for its Avro, and a format and a value for its JSON."""

    first: str
    avro: str
    key: str
    format: str
    json: str


class _Record:
    """`writers` and `records` gather what the schema has named so far. Only a payload has a `branch`."""

    def __init__(
        self, schema: dict[str, Any], writers: dict[str, Write], records: dict[str, "_Record"], branch: bytes = b""
    ) -> None:
        records[f"aer.{schema['name']}"] = self
        self.for_layout = lru_cache(_MAX_LAYOUTS)(self._compile)
        self.holds_raw_text = False
        self._kind, self._branch = schema["name"].lower(), branch
        self._avro = RecordWriter(schema, writers)
        self._types: dict[str, str] = {}
        self._inner: dict[str, _Record] = {}
        for field in schema["fields"]:
            name, kind = field["name"], field["type"][-1] if isinstance(field["type"], list) else field["type"]
            self._types[name] = kind if isinstance(kind, str) else kind["type"]
            held = kind["items"] if self._types[name] == "array" else kind
            if isinstance(held, dict) and held["type"] == "record":
                self._inner[name] = _Record(held, writers, records)
                self._inner[name].holds_raw_text = name in HOLDERS_OF_RAW_TEXT
            elif isinstance(held, str) and held in records:
                self._inner[name] = records[held]

    def write(self, record: dict[str, Any]) -> Written:
        return self.for_layout(*record)(record)

    def write_array(self, records: list[dict[str, Any]]) -> Written:
        avro, forms = [size(len(records))], []
        for record in records:
            written, form = self.for_layout(*record)(record)
            avro.append(written)
            forms.append(form)
        return b"".join(avro) + b"\0", b"[%b]" % b",".join(forms)

    def _compile(self, *names: str) -> Callable[[dict[str, Any]], Written]:
        """The function for records with these fields, in this order."""
        if unknown := {*names} - {*self._types, *(["kind"] if self._branch else [])}:
            raise UnknownField(*unknown)
        lines = [f"[{', '.join(f'_{name}' for name in names)}] = record.values()"]
        avro, constant = [], self._branch
        form = {"kind": (f'"{self._kind}"', "")} if self._branch else {}
        for name, (place, branch, _) in self._avro.fields.items():
            if name not in names:
                constant += self._avro.empty[place]
                continue
            source = self._source(name, f"_{name}")
            lines.append(source.first)
            avro += [repr(constant + branch), source.avro]
            constant = b""
            form.setdefault(source.key, (source.format, f"{source.json},"))  # a text's digest, before one given
        members = ",".join(f'"{key}":{form[key][0]}' for key in sorted(form))
        values = "".join(form[key][1] for key in sorted(form))
        lines.append(f"return b''.join([{', '.join([*avro, repr(constant)])}]), b'{{{members}}}' % ({values})")
        scope = _TOOLS | {f"write_{name}": self._writer(name) for name in names if name in self._types}
        exec("\n ".join(["def write(record):", *lines]), scope)
        return cast(Callable[[dict[str, Any]], Written], scope["write"])

    def _source(self, name: str, value: str) -> _Source:
        kind, call, avro = self._types[name], f"write_{name}({value})", f"avro{value}"
        if kind == "string":
            encode, sized = f"{avro} = {value}.encode()", f"size(len({avro})), {avro}"
            if self.holds_raw_text and name in RAW_TEXT:
                return _Source(encode, sized, f"{name}_digest", '"%b"', f"sha256({avro}).hexdigest().encode()")
            return _Source(encode, sized, name, "%b", f"to_json({value})")
        if kind == "long":
            return _Source("", f"size({value})", name, "%d", value)
        if kind == "double":
            return _Source("", call, name, "%r", f"float({value})")
        if name not in self._inner:
            call = f"({call}, canonical_json({value}).encode())"
        if kind in _EMPTY:
            call += f" if {value} else {_EMPTY[kind]}"
        return _Source(f"{avro}, json{value} = {call}", avro, name, "%b", f"json{value}")

    def _writer(self, name: str) -> Callable[[Any], bytes | Written]:
        if (inner := self._inner.get(name)) is None:
            return self._avro.fields[name][2]
        return inner.write_array if self._types[name] == "array" else inner.write
