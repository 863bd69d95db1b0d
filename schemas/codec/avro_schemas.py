"""The committed Avro schemas, and the schema that a model implies.

After changing a model, `python -m aer.schemas.codec` writes the next numbered file. Earlier
files stay: they are how messages from earlier releases are read.
"""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Any, Union

from aer.schemas.codec.shapes import Shape, shapes_of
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
_PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes"}


@cache
def committed(model: type[Record]) -> tuple[str, ...]:
    """Every version of a message's schema as JSON text, oldest first."""
    return tuple(path.read_text(encoding="utf-8") for path in _versions(model).values())


def implied(model: type[Record]) -> dict[str, Any]:
    """The Avro schema of the model as it is now."""
    return _record(model, set())


def _record(model: type[Record], defined: set[type]) -> dict[str, Any]:
    defined.add(model)
    fields = []
    for name, shape in shapes_of(model).items():
        info, avro_type = model.model_fields[name], _type(shape, defined)
        field = {"name": name, "type": ["null", avro_type] if shape.nullable else avro_type}
        fields.append(field if info.is_required() else {**field, "default": info.default})
    doc = " ".join((inspect.getdoc(model) or "").split())
    return {"type": "record", "name": model.__name__, "namespace": "aer", "doc": doc, "fields": fields}


def _type(shape: Shape, defined: set[type]) -> Any:
    """A shape's Avro type.

    A choice of texts is a string, because a symbol added to an Avro enum breaks older readers.
    """
    if shape.is_instant:
        return {"type": "long", "logicalType": TIMESTAMP}
    if shape.type is Union:
        return [_type(branch, defined) for branch in shape.parts]
    if shape.type is list:
        return {"type": "array", "items": _type(shape.parts[0], defined)}
    if shape.type is dict:
        return {"type": "map", "values": _type(shape.parts[1], defined)}
    if shape.is_record:
        return f"aer.{shape.type.__name__}" if shape.type in defined else _record(shape.type, defined)
    return _PRIMITIVES[shape.type]


def _versions(model: type[Record]) -> dict[int, Path]:
    paths = FOLDER.glob(f"{MESSAGES[model]}.v*.avsc")
    return dict(sorted((int(path.suffixes[0].removeprefix(".v")), path) for path in paths))


def write_changed() -> None:
    """Writes the next version of each schema whose model has changed."""
    for model, name in MESSAGES.items():
        versions, schema = committed(model), implied(model)
        if not versions or json.loads(versions[-1]) != schema:
            path = FOLDER / f"{name}.v{max(_versions(model), default=0) + 1}.avsc"
            path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
            print(f"wrote {path}")
