"""Checks well-formed data against a record's fields, without making the record.

`well_formed(model, data)` is `model(**data).model_dump(exclude_none=True)` at a third of the cost. It converts
nothing and explains nothing: whatever it turns down is for the model to judge. It runs no validator of the model's own.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Union

from pydantic_core import SchemaValidator, ValidationError, core_schema

from aer.schemas.codec.shapes import Shape, kind_of, shapes_of
from aer.schemas.fields import Record

Dumped = dict[str, Any]
"""A record as `model_dump(exclude_none=True)` gives it."""


def well_formed(model: type[Record], data: dict[str, Any]) -> Dumped | None:
    """Returns a deep copy with the defaults filled in, or None. An Event is given and returned without its payload."""
    try:
        return _checker(model)(data)
    except ValidationError:
        return None


@cache
def _checker(model: type[Record]) -> Callable[[Any], Dumped]:
    return SchemaValidator(_record(model), {"strict": True}).validate_python


def _record(model: type[Record]) -> Any:
    fields, kind = {}, kind_of(model)
    for name, shape in (({"kind": Shape(str, choices=(kind,))} if kind else {}) | shapes_of(model)).items():
        if shape.type is not Union:
            schema, info = _value(shape), model.model_fields[name]
            if isinstance(info.default, list | dict):
                schema = core_schema.with_default_schema(schema, default_factory=info.default.copy)
            elif not info.is_required() and info.default is not None:
                schema = core_schema.with_default_schema(schema, default=info.default)
            fields[name] = core_schema.typed_dict_field(schema, required=info.is_required())
    return core_schema.typed_dict_schema(fields, extra_behavior="forbid", config={"strict": True})


def _value(shape: Shape) -> Any:
    if shape.choices:
        return core_schema.literal_schema(list(shape.choices))
    if shape.type is list:
        return core_schema.list_schema(*map(_value, shape.parts)) | dict(shape.limits)
    if shape.type is dict:
        return core_schema.dict_schema(*map(_value, shape.parts)) | dict(shape.limits)
    if shape.is_record:
        return _record(shape.type)
    schema = {"type": shape.type.__name__, **dict(shape.limits)}
    if shape.type is str:  # only a text with a limit is read, and so refused for half a surrogate pair
        return {"min_length": 0, **schema}
    if shape.type is float:  # even a strict float takes anything with __float__
        return core_schema.chain_schema([core_schema.is_instance_schema((float, int)), schema])
    return schema
