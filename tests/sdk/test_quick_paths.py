"""Each quick way of recording gives what the general way beside it gives."""

import enum
import io
import random
from decimal import Decimal
from fractions import Fraction
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import fastavro
import pytest
from pydantic import ValidationError

from aer.producers import values
from aer.producers.chain import Chain, RunHeader, seal
from aer.producers.policy import Policy
from aer.producers.redaction import Redactor
from aer.producers.repair import build, build_dumped
from aer.producers.tools import _Tool
from aer.schemas.avro_schemas import MESSAGES
from aer.schemas.avro_writer import RecordWriter
from aer.schemas.events import Chained, Event, Started, Step
from aer.schemas.fields import Record
from aer.schemas.hashing import event_hash
from aer.schemas.well_formed import well_formed
from aer.schemas.wire import current_schema, encode_datum

SECRET = "password=hunter2 sk-" + "a1" * 12
TEXTS = ["a", "step_001", 'é\u2028"\\\0\n😀', "x" * 64, "y" * 900, ',"seq":null', '{"a":null}', SECRET]
SCALARS = {
    str: TEXTS,
    int: [0, 1, 63, 64, 255, 8_192, 2**39],
    float: [0.0, 1, 0.5, 5e-05, 1e-300, 0.1 + 0.2],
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


def outcome(function, *arguments):
    mistakes = []
    try:
        built = function(*arguments, mistakes.append)
    except ValidationError:
        return "refused"
    return repr(built if isinstance(built, dict) else built.model_dump(exclude_none=True)), mistakes


@pytest.mark.parametrize("model", MESSAGES)
def test_avro_is_written_as_fastavro_writes_it(model):
    chance, schema = random.Random(1), current_schema(model)
    for _ in range(60):
        datum = fields_of(model, chance)
        named = {"payload": (f"aer.{datum['payload']['kind'].title()}", datum["payload"])} if model is Event else {}
        expected = io.BytesIO()
        fastavro.schemaless_writer(expected, schema.parsed, datum | named)
        assert encode_datum(model, datum)[10:] == expected.getvalue()


@pytest.mark.parametrize("model", get_args(Chained))
def test_a_payload_is_the_same_with_or_without_its_model(model):
    chance, quick = random.Random(2), 0
    for odd in [0, 0.03, 0.1] * 40:
        fields = fields_of(model, chance, odd)
        quick += well_formed(model, fields) is not None
        assert outcome(build_dumped, model, fields) == outcome(build, model, fields), fields
    assert 30 < quick < 120


def test_plain_data_is_copied_as_any_other():
    chance = random.Random(3)
    for value in [*ODD, *(made(Step, chance, 0.05) for _ in range(200))]:
        assert repr(values.plain(value)) == repr(values._Copy().of(value))


@pytest.mark.parametrize("options", [{}, {"signing_key": "k"}, {"capture": "hash"}])
def test_a_chain_gives_what_sealing_each_event_gives(options):
    chance, policy = random.Random(4), Policy(redactor=Redactor(), **options)
    for _ in range(12):
        times, names = [None, 0, 1_700_000_000_000_000], [None, *TEXTS]
        header = RunHeader(*chance.choices(TEXTS, k=3), *chance.choices(names, k=3), chance.choice(times))
        chain, previous = Chain(header, policy), None
        for seq, model in enumerate([Started, *chance.choices(get_args(Chained)[1:], k=5)]):
            payload, time = build(model, fields_of(model, chance), lambda _: None), chance.choice(times)
            place = {"event_id": f"{header.run_id}:{seq}", "seq": seq, "time": time, "prev_hash": previous}
            general = seal(Event(**vars(header), **place, payload=payload), Policy(redactor=Redactor(), **options))
            quick = chain.append(payload, time)
            assert (quick.key, quick.message, quick.event) == (general.key, general.message, general.event)
            previous = event_hash(quick.event)


@pytest.mark.parametrize(
    ("header", "payload", "time"),
    [
        (RunHeader("i", "r", ""), Started(), 0),
        (RunHeader("i", "r", None), Started(), 0),
        (RunHeader("i", "r", "a"), Started(), -1),
        (RunHeader("i", "r", "a"), Started(), 2**62),
        (RunHeader("i", "r", "a"), Step(step_id="s", sequence=1), 0),
    ],
)
def test_a_chain_refuses_what_an_event_would(header, payload, time):
    with pytest.raises(ValidationError):
        Chain(header).append(payload, time)


def test_a_prompt_that_was_seen_before_is_still_redacted_or_withheld():
    redactor = Redactor()
    for prompt, kept in [("Be brief", True), (SECRET, False)] * 2:
        payload = {"kind": "started", "system_prompt": prompt, "attributes": SECRET}
        redactor.payload(payload)
        assert (payload["system_prompt"] == prompt, "hunter2" in str(payload)) == (kept, False)
    assert redactor.withholding().payload({"kind": "started", "system_prompt": "Be brief"})


def test_a_tools_arguments_are_named_as_its_signature_binds_them():
    def function(self, a, b=1, c=2): ...

    chance, quick, general = random.Random(5), _Tool(function, None), _Tool(function, None)
    general._names = None
    for _ in range(300):
        args, kwargs = (*range(chance.randrange(6)),), dict.fromkeys(chance.sample("abcd", chance.randrange(3)), "k")
        assert repr(quick._input(args, kwargs)) == repr(general._input(args, kwargs))


def test_a_long_of_every_width_is_written_as_fastavro_writes_it():
    schema = {"type": "record", "name": "Count", "fields": [{"name": "n", "type": "long"}]}
    write = RecordWriter(schema).write
    for number in (sign * 2**bits + step for bits in range(64) for sign in (1, -1) for step in (-1, 0, 1)):
        if -(2**63) <= number < 2**63:
            fastavro.schemaless_writer(expected := io.BytesIO(), schema, {"n": number})
            assert write({"n": number}) == expected.getvalue()
        else:
            with pytest.raises(OverflowError):
                write({"n": number})
