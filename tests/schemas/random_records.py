"""Seeded data for any model, made from its annotations, so that a field added later is tested too."""

import enum
from decimal import Decimal
from fractions import Fraction
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from aer.schemas.fields import Record

SECRET = "password=hunter2 sk-" + "a1" * 12
TEXTS = ["a", "step_001", 'é\u2028"\\\0\n😀', "x" * 64, "y" * 900, ',"seq":null', '{"a":null}', "%b 9%", SECRET]
SCALARS = {
    str: TEXTS,
    int: [0, 1, 63, 64, 255, 8_192, 2**39],
    float: [0.0, 1, 0.5, 5e-05, 1e-300, 1e15, 0.1 + 0.2],
    bool: [True, False],
    bytes: [b"", b"\xff" * 70],
}
Colour = enum.Enum("Colour", {"RED": "red"}, type=str)
ODD = [
    *(None, "", "7", "\ud800", "n" * 1_001, b"raw", Colour.RED, True, -1, 2.0, 2**70, 10**4_100, float("nan")),
    *(Decimal("0.5"), Fraction(1, 2), {}, {"a": None}, {1: "b"}, {"prompt_tokens": 3}, [], ["a"], ("a",), [None]),
]


def made(hint, chance, odd=0.0):
    """Data for a type, of which a share is not what the type asks for."""
    origin, args = get_origin(hint), get_args(hint)
    if chance.random() < odd:
        return chance.choice(ODD)
    if origin is Annotated:
        return made(args[0], chance, odd)
    if origin in (Union, UnionType):
        return made(chance.choice([branch for branch in args if branch is not NoneType]), chance, odd)
    if origin is Literal:
        return chance.choice(args)
    if origin is list:
        return [made(args[0], chance, odd) for _ in range(chance.randrange(3))]
    if origin is dict:
        return {chance.choice(TEXTS): made(args[1], chance, odd) for _ in range(chance.randrange(3))}
    return fields_of(hint, chance, odd) if issubclass(hint, Record) else chance.choice(SCALARS[hint])


def fields_of(model, chance, odd=0.0):
    wanted = {n: f for n, f in model.model_fields.items() if f.is_required() or n == "kind" or chance.random() < 0.5}
    return {name: made(field.annotation, chance, odd * (name != "kind")) for name, field in wanted.items()}
