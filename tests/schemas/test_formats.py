import hashlib
import io
import json
from pathlib import Path
from typing import get_args

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aer.producers.chain import MAX_EVENT_BYTES
from aer.schemas.codec import Decoder, current_schema, encode, event_hash, to_confluent, writer_schema
from aer.schemas.codec.avro_schemas import FOLDER, MESSAGES, committed, implied
from aer.schemas.digests import sha256
from aer.schemas.errors import BadMessage
from aer.schemas.events import Event, Payload
from aer.schemas.parts import ToolCall
from aer.schemas.projections import RunRow
from tests.runs import BODIES, make_run, one_of_each, step, with_decisions, with_progress

FROZEN = Path(__file__).with_name("frozen")


def frozen(name):
    return [bytes.fromhex(line) for line in (FROZEN / name).read_text().split()]


def from_newer_producer(message, value):
    """The event as a producer would send it whose steps have one more field."""
    schema = json.loads(committed(Event)[-1])
    branches = schema["fields"][-1]["type"]
    next(b for b in branches if b["name"] == "Step")["fields"].append({"name": "mood", "type": ["null", "string"]})
    datum = Decoder().decode(message, Event).model_dump()
    datum["payload"] = ("aer.Step", {**datum["payload"], "mood": value})
    newer, out = writer_schema(json.dumps(schema)), io.BytesIO()
    fastavro.schemaless_writer(out, newer.parsed, datum)
    return newer, b"\xc3\x01" + newer.fingerprint + out.getvalue()


@pytest.mark.parametrize("model", MESSAGES)
def test_the_committed_schema_equals_the_model(model):
    assert json.loads(committed(model)[-1]) == implied(model), "run python -m aer.schemas.codec"


def test_the_examples_cover_every_kind_of_event():
    assert {type(event.payload) for event, _ in one_of_each() + with_progress()} == set(get_args(Payload))


@pytest.mark.parametrize(
    ("name", "examples"),
    [("event.v3.hex", [one_of_each, with_decisions]), ("event.v4.hex", [with_progress])],
)
def test_frozen_events_still_read_the_same_and_keep_their_hashes(name, examples):
    events = [Decoder().decode(message, Event) for message in frozen(name)]
    assert events == [event for example in examples for event, _ in example()]
    assert [event.hash for event in events] == [event_hash(event) for event in events]


@pytest.mark.parametrize("model", MESSAGES)
def test_every_version_has_frozen_bytes_that_a_reader_of_the_latest_schema_resolves(model):
    latest = fastavro.parse_schema(json.loads(committed(model)[-1]))
    for path in FOLDER.glob(f"{MESSAGES[model]}.v*.avsc"):
        text, messages = path.read_text(), frozen(f"{path.stem}.hex")
        assert messages
        for message in messages:
            assert message[:10] == b"\xc3\x01" + writer_schema(text).fingerprint
            assert fastavro.schemaless_reader(io.BytesIO(message[10:]), json.loads(text), latest)
            assert isinstance(Decoder().decode(message, model), model)


def records(node):
    if isinstance(node, dict) and node.get("type") == "record":
        yield node["name"], {field["name"]: field for field in node["fields"]}
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from records(child)


@pytest.mark.parametrize("model", MESSAGES)
def test_a_schema_only_grows_and_only_by_fields_with_defaults(model):
    latest = dict(records(implied(model)))
    for text in committed(model):
        for name, fields in records(json.loads(text)):
            assert fields.keys() <= latest[name].keys()
            defaults = [field.get("default", "none") for new, field in latest[name].items() if new not in fields]
            assert set(defaults) <= {None} if model is Event else "none" not in defaults


def test_the_hash_is_the_one_that_the_docs_define():
    event = make_run(step(1, "df"), closed=None)[1].event
    call = {"input_digest": sha256('{"n":1}'), "output_digest": sha256("ok"), "tool": "df"}
    payload = {"kind": "step", "reasoning_source": "absent", "sequence": 1, "spans": [], "step_id": "step_001"}
    form = {
        "agent": "rca",
        "cuts": [],
        "event_id": "r1:1",
        "hash_version": 1,
        "investigation_id": "i1",
        "origin": "live",
        "payload": {**payload, "tool_calls": [call]},
        "prev_hash": event.prev_hash,
        "run_id": "r1",
        "run_started_at": event.run_started_at,
        "seq": 1,
        "time": event.time,
    }
    assert event.hash == hashlib.sha256(json.dumps(form, separators=(",", ":")).encode()).hexdigest()


def test_dropping_raw_output_keeps_the_hash_and_changing_it_does_not():
    event = make_run(step(1, "df"))[1].event

    def with_call(**changes):
        calls = [event.payload.tool_calls[0].model_copy(update=changes)]
        return event.model_copy(update={"payload": event.payload.model_copy(update={"tool_calls": calls})})

    assert event_hash(with_call(output=None, output_digest=sha256("ok"))) == event.hash
    assert event_hash(with_call(output="no", output_digest=sha256("ok"))) != event.hash


@given(BODIES)
def test_both_framings_give_back_the_event(body):
    decoder = Decoder(by_registry_id={7: current_schema(Event).text}.get)
    for event, message in make_run(*body):
        assert decoder.decode(message, Event) == decoder.decode(to_confluent(message, 7), Event) == event


def test_a_newer_producers_field_is_read_and_kept():
    newer, message = from_newer_producer(make_run(step(1))[1].message, "calm")
    assert Decoder({newer.fingerprint: newer.text}.get).decode(message, Event).payload.mood == "calm"


def test_an_event_over_the_limit_is_cut_visibly_and_its_short_texts_are_whole():
    output = "é" * MAX_EVENT_BYTES
    event, message = make_run(step(1, intent="x" * 5_000, tool_calls=[ToolCall(tool="cat", output=output)]))[1]
    assert MAX_EVENT_BYTES - 1_000 < len(message) <= MAX_EVENT_BYTES
    assert [(c.path, c.size, c.sha256) for c in event.cuts] == [
        ("tool_calls.0.output", 2 * len(output), sha256(output))
    ]
    assert event.payload.tool_calls[0].output.endswith(f"[cut: {2 * len(output)} bytes, sha256 {sha256(output)}]")
    assert (event.payload.intent, event.hash) == ("x" * 5_000, event_hash(event))


def test_an_event_of_too_many_short_parts_loses_its_last_ones_visibly():
    event, message = make_run(step(1, tool_calls=[ToolCall(tool="t", output="x" * 1_900)] * 5_000))[1]
    assert (len(event.payload.tool_calls), [cut.path for cut in event.cuts]) == (2_500, ["tool_calls.2500-"])
    assert Decoder().decode(message, Event).hash == event_hash(event)


GOOD = make_run(step(1, "df"))[1].message


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "neither"),
        (b'{"json": true}', "neither"),
        (GOOD[:-5], "cut short"),
        (GOOD + b"!!", "2 bytes follow"),
        (GOOD[:2] + b"12345678" + GOOD[10:], "no writer schema has been published"),
        (to_confluent(GOOD, 1), "AER_SCHEMA_REGISTRY is not set"),
        (encode(RunRow(run_id="r", version=1, investigation_id="i", agent="a")), "found a RunRow"),
        (encode(make_run(step(1))[1].event.model_copy(update={"seq": None})), "needs investigation_id"),
        (encode(make_run(step(1))[1].event.model_copy(update={"time": 2**62})), "time: Input should be less"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_its_reason(message, reason):
    with pytest.raises(BadMessage, match=reason):
        Decoder().decode(message, Event)


@given(st.integers(0, len(GOOD) - 1), st.binary(min_size=1, max_size=12))
def test_damage_gives_an_event_or_a_reason_and_nothing_else(at, noise):
    try:
        outcome = Decoder().decode(GOOD[:at] + noise + GOOD[at + len(noise) :], Event).event_id
    except BadMessage as error:
        outcome = str(error)
    assert outcome
