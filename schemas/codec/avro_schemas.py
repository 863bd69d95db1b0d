"""The committed Avro schemas, and the schema that a model implies.

After changing a model, `python -m aer.schemas.codec.avro_schemas` writes the next numbered file. Earlier
files stay: they are how messages from earlier releases are read.
"""

import inspect
import json
import re
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from aer.schemas.events import Event
from aer.schemas.fields import TIMESTAMP, Record
from aer.schemas.monitoring import Alert, Contribution, MetricRow, RunNews
from aer.schemas.projections import DeadLetter, Revision, RunRow
from aer.schemas.tombstones import Tombstone

FOLDER = Path(__file__).parents[1] / "avro"
MESSAGES: dict[type[Record], str] = {
    Event: "event",
    RunRow: "run",
    DeadLetter: "dead_letter",
    Alert: "alert",
    MetricRow: "metric",
    RunNews: "run_news",
    Contribution: "contribution",
    Revision: "revision",
    Tombstone: "tombstone",
}
_PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes", NoneType: "null"}


@cache
def committed(model: type[Record]) -> tuple[str, ...]:
    """Every version of a message's schema as JSON text, oldest first."""
    paths = sorted(FOLDER.glob(f"{MESSAGES[model]}.v*.avsc"), key=lambda path: int(re.findall(r"\d+", path.name)[-1]))
    return tuple(path.read_text(encoding="utf-8") for path in paths)


def implied(model: type[Record]) -> dict[str, Any]:
    return _record(model, set())


def _record(model: type[Record], defined: set[type]) -> dict[str, Any]:
    defined.add(model)
    hints = get_type_hints(model, include_extras=True)
    fields = []
    for name, info in model.model_fields.items():
        if name == "kind":  # in Avro, the union branch says it
            continue
        field = {"name": name, "type": _type(hints[name], defined)}
        fields.append(field if info.is_required() else {**field, "default": info.default})
    doc = " ".join((inspect.getdoc(model) or "").split())
    return {"type": "record", "name": model.__name__, "namespace": "aer", "doc": doc, "fields": fields}


def _type(hint: Any, defined: set[type]) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return {"type": "long", "logicalType": TIMESTAMP} if TIMESTAMP in args else _type(args[0], defined)
    if origin in (Union, UnionType):
        return [_type(branch, defined) for branch in sorted(args, key=lambda branch: branch is not NoneType)]
    if origin is Literal:  # a string, because a symbol added to an Avro enum breaks older readers
        return "string"
    if origin is list:
        return {"type": "array", "items": _type(args[0], defined)}
    if origin is dict:
        return {"type": "map", "values": _type(args[1], defined)}
    if hint in _PRIMITIVES:
        return _PRIMITIVES[hint]
    return f"aer.{hint.__name__}" if hint in defined else _record(hint, defined)


def _write_changed() -> None:
    for model, name in MESSAGES.items():
        versions, schema = committed(model), implied(model)
        if not versions or json.loads(versions[-1]) != schema:
            path = FOLDER / f"{name}.v{len(versions) + 1}.avsc"
            path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
            print(f"wrote {path}")


if __name__ == "__main__":
    _write_changed()
