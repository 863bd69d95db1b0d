"""The decoder gives a message or `BadMessage`, whatever the bytes and whatever the writer schema."""

import json
from pathlib import Path

from aer.schemas.codec import Decoder, to_confluent
from aer.schemas.codec.avro_schemas import FOLDER, MESSAGES
from aer.schemas.errors import BadMessage
from aer.schemas.events import Event, Started
from aer.schemas.parts import Authority, Principal
from tests.e2e.fuzz.mutations import damaged, reshaped, varint
from tests.runs import make_run

_FROZEN = Path(__file__).parents[2] / "schemas" / "frozen"
_SAMPLES = [
    (model, path.read_text(), bytes.fromhex(line))
    for model, name in MESSAGES.items()
    for path in sorted(FOLDER.glob(f"{name}.v*.avsc"))
    for line in (_FROZEN / f"{path.stem}.hex").read_text().split()
]
_DECODER = Decoder()
_BILLIONS = varint(5 * 10**9)


def record(name, *types):
    return {"type": "record", "name": name, "fields": [{"name": f"f{n}", "type": t} for n, t in enumerate(types)]}


def array(items):
    return {"type": "array", "items": items}


_TYPES = [
    *("null", "boolean", "long", "double", "bytes", "string", "aer.Event", "nothing", [], ["null"], 7, None, {}),
    *(array("null"), array(array("long")), array(record("Empty")), {"type": "map", "values": "null"}),
    *({"type": "fixed", "name": "F", "size": size} for size in (0, -1, 2**40, "1")),
    *({"type": "enum", "name": "E", "symbols": []}, "kind", "payload", "model_config", "\ud83d"),
]


def refusal(message, model=Event, schema=None):
    """Why it is a dead letter, or None if it is a message."""
    decoder = _DECODER if schema is None else Decoder(lambda _: schema, lambda _: schema)
    try:
        decoder.decode(message, model)
    except BadMessage as error:
        reason, cause = str(error), error.__cause__
    else:
        return None
    assert not isinstance(cause, MemoryError), "stopped only by the memory limit"
    assert 0 < len(reason.encode()) < 10_000
    return reason


def case(rng, _folder):
    model, text, message = rng.choice(_SAMPLES)
    if rng.random() < 0.9:
        refusal(damaged(rng, message) if rng.random() < 0.2 else message[:10] + damaged(rng, message[10:]), model)
        return
    framed = rng.choice((to_confluent(message, 7), message[:2] + bytes(8) + message[10:]))
    schema = rng.choice((text, json.dumps(reshaped(rng, json.loads(text), _TYPES))))
    if rng.random() < 0.1:
        schema = damaged(rng, schema.encode()).decode(errors="replace")
    refusal(rng.choice((framed, damaged(rng, framed))), model, schema)


def _under(schema, body):
    return refusal(b"\0\0\0\0\7" + body, schema=json.dumps(schema))


def billions_of_items_that_take_no_bytes(_):
    for items in ("null", record("Empty"), record("Nulls", "null"), {"type": "fixed", "name": "F", "size": 0}):
        assert "almost no bytes" in _under(record("Event", array(items)), _BILLIONS)
    skipping_checks = {**record("Event", array("null")), "__fastavro_parsed": True, "__named_schemas": {}}
    assert "almost no bytes" in _under(skipping_checks, _BILLIONS)


def billions_of_items_that_are_not_there(_):
    for items in ("boolean", "long", "double", "string", ["null"], array("long")):
        for holder in (array(items), {"type": "map", "values": items}):
            for count in (_BILLIONS, varint(-5 * 10**9) + _BILLIONS):
                assert "cut short" in _under(record("Event", holder), count + bytes(100))
    for length in (2**62, -1):
        assert "cut short" in _under(record("Event", "bytes"), varint(length) + b"x")


def a_record_that_holds_itself(_):
    assert "holds itself" in _under(record("Event", "Event"), b"")
    assert "holds itself" in _under(record("Event", ["null", "Event"]), b"\2" * 400_000)


def records_that_double_or_nest(_):
    doubled, nested = record("R0", "null"), "long"
    for n in range(1, 60):
        doubled, nested = record(f"R{n}", doubled, f"R{n - 1}"), array(nested)
    assert "values" in _under(record("Event", doubled), b"")
    assert "nested deeper" in _under(record("Event", nested), b"")
    assert "not an Avro" in refusal(bytes(5), schema="[" * 100_000)


def millions_of_tiny_records(_):
    started = Started(authority=Authority(authority_chain=[Principal(principal="HERE")]))
    message = make_run(started=started)[0].message
    assert "the limit" in refusal(message.replace(b"\2\x08HERE\0", varint(8 * 10**6) + bytes(16 * 10**6)))


def the_densest_schema_allowed(_):
    schema = record("Event", array(record("A", record("B", record("C", "boolean")))))
    assert "the limit" in _under(schema, _BILLIONS + bytes(16 * 10**6))


BUILT = [
    *(billions_of_items_that_take_no_bytes, billions_of_items_that_are_not_there),
    *(a_record_that_holds_itself, records_that_double_or_nest, millions_of_tiny_records),
]
HEAVY = [the_densest_schema_allowed]
