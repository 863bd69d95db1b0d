"""Reads a model's annotations, once, into the shapes that schemas, validators, writers and readers are made from."""

from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from aer.schemas.fields import MAX_NAME_CHARS, RECURRING, TIMESTAMP, Record

_LIMITS = ("ge", "le", "lt", "min_length", "max_length", "allow_inf_nan")


class Shape(NamedTuple):
    """What a field holds. `type` is a primitive, a model, list, dict, or Union for records told apart by their kind.

    `parts` are a list's item, a dict's key and value, or a union's branches. `limits` have pydantic's names.
    """

    type: Any
    parts: tuple["Shape", ...] = ()
    nullable: bool = False
    limits: tuple[tuple[str, Any], ...] = ()
    choices: tuple[str, ...] = ()
    is_instant: bool = False
    recurs: bool = False

    @property
    def is_record(self) -> bool:
        return isinstance(self.type, type) and issubclass(self.type, Record)

    @property
    def is_name(self) -> bool:
        """Whether the field is a name. Names are short, and the same few recur in message after message."""
        return bool(self.choices) or ("max_length", MAX_NAME_CHARS) in self.limits


@cache
def shapes_of(model: type[Record]) -> dict[str, Shape]:
    """The model's fields in Avro's order, without `kind`, which the union's branch tells.

    Raises TypeError for a rule that the generated code would not apply.
    """
    hints, decorators = get_type_hints(model, include_extras=True), model.__pydantic_decorators__
    if decorators.field_validators or any(each.info.mode != "after" for each in decorators.model_validators.values()):
        raise TypeError(f"{model.__name__} has a validator that the codec cannot apply")
    for name, info in model.model_fields.items():
        if info.metadata and get_origin(hints[name]) is not Annotated:
            raise TypeError(f"the constraints of {model.__name__}.{name} must be in its annotation")
    return {name: _shape(hints[name]) for name in model.model_fields if name != "kind"}


def kind_of(model: type[Record]) -> str | None:
    """The kind of a payload, or None for any other record."""
    return model.model_fields["kind"].default if "kind" in model.model_fields else None


def _shape(hint: Any) -> Shape:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        limits = tuple(_limits(args[1:]))
        return _shape(args[0])._replace(limits=limits, is_instant=TIMESTAMP in args, recurs=RECURRING in args)
    if origin is Literal:
        return Shape(str, choices=args)
    if origin in (Union, UnionType):
        if NoneType not in args:
            return Shape(Union, tuple(map(_shape, args)))
        (present,) = (branch for branch in args if branch is not NoneType)
        return _shape(present)._replace(nullable=True)
    return Shape(origin or hint, tuple(map(_shape, args)))


def _limits(annotations: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    for annotation in annotations:
        for constraint in annotation.metadata if isinstance(annotation, FieldInfo) else [annotation]:
            found = [(name, getattr(constraint, name)) for name in _LIMITS if hasattr(constraint, name)]
            if not found and constraint not in (TIMESTAMP, RECURRING):
                raise TypeError(f"the codec cannot check {constraint!r}")
            yield from found
