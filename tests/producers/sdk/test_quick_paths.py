"""Each quick way of recording gives what the general way beside it gives."""

import enum
import io
import json
import random
from collections import OrderedDict
from copy import deepcopy
from decimal import Decimal
from fractions import Fraction
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import fastavro
import pytest
from pydantic import ValidationError

from aer.producers import values
from aer.producers.chain import Chain, RunHeader, seal
from aer.producers.importers.chats.transcript import ImportHeader
from aer.producers.privacy import Privacy
from aer.producers.redaction import Redactor, fields, redactor, shapes
from aer.producers.repair import build, build_dumped
from aer.producers.sdk.tool import _Tool
from aer.schemas.codec import current_schema, event_hash, well_formed
from aer.schemas.codec.avro_schemas import MESSAGES
from aer.schemas.codec.avro_writer import RecordWriter
from aer.schemas.codec.hashing import _payload_form, canonical_json
from aer.schemas.codec.payload_writer import write_payload
from aer.schemas.codec.wire import encode_datum
from aer.schemas.events import Chained, Event, Payload, Started, Step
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


def test_a_tools_arguments_are_written_as_json_writes_them():
    chance, parts = random.Random(6), [*TEXTS, *SCALARS[int], 5e-05, *ODD]
    for _ in range(500):
        table = {chance.choice([*TEXTS, "\ud800", 1, None]): chance.choice(parts) for _ in range(chance.randrange(3))}
        assert values.as_text(table) == values.as_text(OrderedDict(table))


@pytest.mark.parametrize("model", get_args(Payload))
def test_one_pass_gives_what_the_general_writers_give(model):
    chance = random.Random(7)
    for _ in range(40):
        payload = build(model, fields_of(model, chance), lambda _: None).model_dump(exclude_none=True)
        avro, form = write_payload(payload)
        assert encode_datum(Event, {"event_id": "", "payload": payload}).endswith(avro)
        assert form.decode() == canonical_json(_payload_form(payload))


def test_every_character_is_escaped_as_the_canonical_form_asks():
    payload = {"kind": "verdict", "summary": "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000, 7)]))}
    assert write_payload(payload)[1].decode() == canonical_json(payload)


def test_a_field_from_a_newer_version_is_hashed_too():
    chain = Chain(RunHeader("i", "r", "a"))
    for payload in Started(mood="calm"), Step(step_id="s", sequence=1, tool_calls=[{"tool": "df", "x = 1": 2}]):
        event = chain.append(payload, 0).event
        assert (event.payload, event.hash) == (payload, event_hash(event))


def test_the_sieve_clears_no_text_that_a_rule_would_change(monkeypatch):
    chance = random.Random(8)
    names = ["password", "API_KEY", "Secrets", "db_pass", "token", "app_key", "key", "auth", "Cookie", "pwd2", "X_PW"]
    signs = [*"=:>\"'\t\n \\/.@é\ud800", ": ", "]=", "**:", '", "', "\\n", "--", "<", "curl ", "a"]
    signs += ["', '", " is ", ":\n  ", " value=", '("', " | ", "mysql"]
    starts = [shape.prefix for shape in shapes.SHAPES] + [
        "live_",
        "p_",
        "b-",
        "1-",
        "services/",
        "bob:",
        "Authorization",
    ]
    ends = ["a1B2c3D4e5" * 3, "A1B2C3D4E5F6G7H8", "dXNlcjpwYXNz", "PRIVATE KEY-----\n" + "a" * 16]
    payloads = []
    for _ in range(4_000):
        opening = chance.choice(
            [[signs, names, signs], [signs, names, signs, signs], [signs, starts], [starts, starts]]
        )
        text = "".join(map(chance.choice, [*opening, ends, signs]))
        for _ in range(chance.randrange(3)):
            text = json.dumps(chance.choice([[text], {chance.choice(names): "v"}]), ensure_ascii=chance.random() < 0.5)
        payloads.append(chance.choice([{"intent": text}] * 9 + [{"labels": {chance.choice(names): text}}]))
    sieved, read = deepcopy(payloads), deepcopy(payloads)
    changed = sum(map(Redactor().payload, sieved))
    monkeypatch.setattr(redactor, "may_hold_secret", lambda _: True)
    monkeypatch.setattr(redactor, "may_hold_shape", lambda _: True)
    monkeypatch.setattr(fields, "suspect_stretches", lambda text: [(0, len(text))])
    assert (sum(map(Redactor().payload, read)), read) == (changed, sieved)
    assert 1_000 < changed < 3_000


@pytest.mark.parametrize("options", [{}, {"signing_key": "k"}, {"capture": "hash"}])
def test_a_chain_gives_what_sealing_each_event_gives(options):
    chance, privacy = random.Random(4), Privacy(redactor=Redactor(), **options)
    for _ in range(12):
        times, names = [None, 0, 1_700_000_000_000_000], [None, *TEXTS]
        kind = chance.choice([RunHeader, ImportHeader])
        header = kind(*chance.choices(TEXTS, k=3), *chance.choices(names, k=3), chance.choice(times))
        chain, previous = Chain(header, privacy), None
        for seq, model in enumerate([Started, *chance.choices(get_args(Chained)[1:], k=5)]):
            payload, time = build(model, fields_of(model, chance), lambda _: None), chance.choice(times)
            place = {"event_id": f"{header.run_id}:{seq}", "seq": seq, "time": time, "prev_hash": previous}
            general = seal(Event(**vars(header), **place, payload=payload), Privacy(redactor=Redactor(), **options))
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
