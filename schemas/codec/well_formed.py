"""Checks well-formed data against a record's fields, without making the record.

`well_formed(model, data)` is `model(**data).model_dump(exclude_none=True)` at a third of the cost. It converts
nothing and explains nothing: whatever it turns down is for the model to judge. It runs no validator of the model's own.
"""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import SchemaValidator, ValidationError, core_schema

from aer.schemas.fields import Record

Dumped = dict[str, Any]
"""A record as `model_dump(exclude_none=True)` gives it."""

_LIMITS = ("ge", "le", "lt", "min_length", "max_length", "allow_inf_nan")


def well_formed(model: type[Record], data: dict[str, Any]) -> Dumped | None:
    """A deep copy with the defaults filled in, or None. An Event comes back without its payload."""
    try:
        return _checker(model)(data)
    except ValidationError:
        return None


@cache
def _checker(model: type[Record]) -> Callable[[Any], Dumped]:
    return SchemaValidator(_record(model), {"strict": True}).validate_python


def _record(model: type[Record]) -> Any:
    fields = {}
    for name, info in model.model_fields.items():
        if info.discriminator is None:
            schema = _type(info.annotation, info.metadata)
            if isinstance(info.default, list | dict):
                schema = core_schema.with_default_schema(schema, default_factory=info.default.copy)
            elif not info.is_required() and info.default is not None:
                schema = core_schema.with_default_schema(schema, default=info.default)
            fields[name] = core_schema.typed_dict_field(schema, required=info.is_required())
    return core_schema.typed_dict_schema(fields, extra_behavior="forbid", config={"strict": True})


def _type(hint: Any, limits: list[Any]) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _type(args[0], [limit for info in args if isinstance(info, FieldInfo) for limit in info.metadata])
    if origin in (Union, UnionType):
        (kind,) = (branch for branch in args if branch is not NoneType)
        return _type(kind, limits)
    if origin is Literal:
        return core_schema.literal_schema(list(args))
    if origin is list:
        return core_schema.list_schema(_type(args[0], []))
    if origin is dict:
        return core_schema.dict_schema(_type(args[0], []), _type(args[1], []))
    if issubclass(hint, Record):
        return _record(hint)
    schema = {name: getattr(limit, name) for limit in limits for name in _LIMITS if hasattr(limit, name)}
    schema["type"] = hint.__name__
    if hint is str:  # only a text with a limit is read, and so refused for half a surrogate pair
        return {"min_length": 0, **schema}
    if hint is float:  # even a strict float takes anything with __float__
        return core_schema.chain_schema([core_schema.is_instance_schema((float, int)), schema])
    return schema
