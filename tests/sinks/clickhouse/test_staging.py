"""The engine's decoding and Python's must store the same rows, and the engine must vouch for nothing invalid."""

import io
import random
import threading
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial

import fastavro
import pytest
from confluent_kafka import TopicPartition

from aer.producers.chain import seal
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.schemas.codec import Decoder, current_header, current_schema, to_confluent
from aer.schemas.errors import BadMessage
from aer.schemas.events import Erase, Event
from aer.schemas.projections import Revision
from aer.schemas.received import Raw, Received
from aer.schemas.topics import EVENTS, PUBLIC
from aer.sinks import kafka_sink
from aer.sinks.clickhouse import writer
from aer.sinks.clickhouse.encoded import write_encoded
from aer.sinks.clickhouse.event_rows import event_row, stored_events
from aer.sinks.clickhouse.migrate import migrate
from aer.sinks.clickhouse.revisions import changed_rows
from aer.sinks.clickhouse.staging import batch as staging
from aer.sinks.clickhouse.store import Store
from aer.sinks.clickhouse.writer import write, write_staged
from tests.runs import T0, arrived, make_run, one_of_each, step

SCHEMA = current_schema(Event)
AWKWARD = {
    str: ["", "x" * 1_001, "é" * 1_000, "\x00\t\"'\\/😀", "\x1b", "\u2028", '{"cost":1,"value":2}', "BROKEN"],
    int: [-1, 0, 256, 2**40 - 1, 2**53, 2**53 + 1, 5_648_745_600_000_000],
    float: [-1.0, -0.0, 1.0, 0.1 + 0.2, 1e-5, 1e-6, 1e15, 2.0**53, 1e16, float("nan"), float("inf")],
    bool: [False],
    list: [[]],
    dict: [{}],
}
ALL_KINDS = {branch["name"].removeprefix("aer.").lower() for branch in SCHEMA.parsed["fields"][-1]["type"]}
SAMPLES = {"string": "text", "long": 1, "double": 0.5, "boolean": True}
CHOICES = {"reasoning_source": "lifted", "status": "failed", "winner": "tie"}


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    """The engine that stages is always the embedded one. test_store.py stages for a server."""
    with closing(Store.embedded(tmp_path_factory.mktemp("home") / "store")) as store:
        migrate(store)
        yield store


@pytest.fixture(autouse=True)
def _small_batches_are_staged(monkeypatch):
    monkeypatch.setattr(staging, "WORTH_STAGING", 1)


def filled(kind, name=""):
    """A value of an Avro type with every field set, so that a field added later is tested too."""
    if isinstance(kind, list):
        return filled(kind[-1], name)
    if isinstance(kind, str):
        return (
            filled(SCHEMA.parsed["__named_schemas"][kind])
            if kind not in SAMPLES
            else CHOICES.get(name, f"a {name}" if kind == "string" else SAMPLES[kind])
        )
    if kind["type"] == "record":
        return {field["name"]: filled(field["type"], field["name"]) for field in kind["fields"]}
    if kind["type"] == "array":
        return [filled(kind["items"])]
    return {"one": filled(kind["values"]), "two": filled(kind["values"])} if kind["type"] == "map" else filled("long")


def variants(value):
    """The value with one part changed, in every way."""
    yield from [None, *AWKWARD[type(value)]]
    if isinstance(value, list):
        yield from ([*value, changed] for item in value for changed in variants(item))
    elif isinstance(value, dict):
        yield from ({**value, name: changed} for name in value for changed in variants(value[name]))


@cache
def awkward_messages():
    return tuple(dict.fromkeys(awkward_with_repeats()))


def awkward_with_repeats():
    envelope = filled(SCHEMA.parsed) | {"cuts": []}
    del envelope["payload"]
    for branch in SCHEMA.parsed["fields"][-1]["type"]:
        kind, payload = branch["name"], filled(branch)
        around = envelope | {"seq": {"aer.Started": 0, "aer.Assessment": None, "aer.Span": None}.get(kind, 1)}
        datums = [(around, each) for each in (payload, *variants(payload))]
        if kind in ("aer.Started", "aer.Closed", "aer.Assessment"):
            datums += [(each, payload) for each in variants(around | {"seq": 0}) if each]
        datums += [(around | {name: None}, payload) for name in around]
        datums += [(around, payload | {"agent_message": "a intent"}), (around | {"seq": 2}, payload)]
        for outer, inner in datums:
            with suppress(TypeError, ValueError, AttributeError):  # a null where Avro has none
                fastavro.schemaless_writer(out := io.BytesIO(), SCHEMA.parsed, {**outer, "payload": (kind, inner)})
                message = current_header(Event) + out.getvalue()
                yield message.replace(b"BROKEN", b"a\xed\xa0\x80bc")
                if inner is payload and outer is around:
                    yield from (message + b"\x00", message + bytes(16), message.replace(b"\x06two", b"\x06one"))


def decoded(message, decoder=Decoder()):  # noqa: B008
    with suppress(BadMessage):
        return decoder.decode(message, Event)


def taken_out(store):
    rows = store.read_raw("SELECT * EXCEPT ingested_at FROM aer_store.events", "TSKV").splitlines()
    store.command("TRUNCATE TABLE aer_store.events")
    return sorted(rows)


@pytest.mark.parametrize(
    ("seen", "kind_count"), [(ALL_KINDS, 9), ({"step"}, 3), ({"span", "pin"}, 1)], ids=["all", "runs", "spans"]
)
def test_the_engine_vouches_only_for_valid_events_and_makes_the_same_rows_of_them(store, monkeypatch, seen, kind_count):
    monkeypatch.setattr(staging, "_sampled_kinds", lambda _: seen)
    messages = list(awkward_messages())
    random.Random(0).shuffle(messages)
    with staging.staged(store, messages) as staged:
        staged.insert(leaving_out=[])
        outlines = staged.outlines()
    assert sorted(staged.declined + [outline.position for outline in outlines]) == list(range(len(messages)))
    events = [decoded(messages[outline.position]) for outline in outlines]
    assert None not in events
    assert len({event.payload.kind for event in events}) == kind_count
    assert 60 * kind_count < len(events) < len(messages) - 500
    assert [outline[1:] for outline in outlines] == [
        (event.event_id, event.hash, event.run_id, event.seq, event.origin, event.writer) for event in events
    ]
    by_the_engine = taken_out(store)
    store.insert("events", [event_row(event) for event in events])
    assert by_the_engine == taken_out(store)


def test_a_message_that_is_cut_short_sends_its_batch_to_the_decoder(store):
    messages = [message for _, message in make_run(step(1, "df"))]
    with staging.staged(store, [messages[0], messages[1][:-3], messages[2]]) as staged:
        assert staged is None


def test_each_batch_is_read_from_its_own_file_which_a_crash_cannot_leave_behind(store, tmp_path, monkeypatch):
    monkeypatch.setattr(staging.tempfile, "tempdir", str(folder := tmp_path / "temporary"))
    folder.mkdir()
    rows_of, named = staging.queries.rows_of, []
    monkeypatch.setattr(staging.queries, "rows_of", lambda kinds: named.extend(folder.iterdir()) or rows_of(kinds))
    for run_id in ("r1", "r2"):  # the same path and size, with other content
        with staging.staged(store, [make_run(run_id=run_id)[0].message]) as staged:
            assert [outline.run_id for outline in staged.outlines()] == [run_id]
    assert named == []


def test_a_batch_may_have_no_event_that_the_engine_takes(store, monkeypatch):
    assessment = next(message for event, message in one_of_each() if event.payload.kind == "assessment")
    with staging.staged(store, [assessment + b"\x00"]) as staged:
        assert staged is None
    monkeypatch.setattr(staging, "_sampled_kinds", lambda _: {"step"})
    with staging.staged(store, [assessment]) as staged:
        assert staged.outlines() == []
        assert write_staged(store, staged, [])


def test_staged_events_are_stored_once_unless_a_conflict_or_an_erasure_touches_their_batch(store):
    run, other = make_run(step(1, intent="first")), make_run(step(1, intent="second"))
    erase = seal(Event(event_id="erase:1", investigation_id="i1", time=T0, payload=Erase()))
    with staging.staged(store, [message for _, message in run + run]) as staged:
        assert not write_staged(store, staged, arrived([erase]))
        assert not write_staged(store, staged, arrived(other))
        assert not write_staged(store, staged, arrived(make_run(step(1), step(2), agent="other")[3:]))
        assert store.query("SELECT count() FROM aer_store.events").rows == [[0]]
        assert write_staged(store, staged, arrived(one_of_each()[-2:-1]))
        assert write_staged(store, staged, [])
        assert store.query("SELECT count() FROM aer_store.events").rows == [[len(run)]]
        assert stored_events(store, "r1") == [event for event, _ in run]
        store.command("TRUNCATE TABLE aer_store.events")
        write(store, arrived(other))
        assert not write_staged(store, staged, [])
        store.command("TRUNCATE TABLE aer_store.events")
        write(store, arrived([erase]))
        assert not write_staged(store, staged, [])
        assert stored_events(store, "r1") == []


def test_a_batch_is_stored_as_if_each_of_its_events_were_checked_in_turn(store):
    chance, outcomes = random.Random(0), set()
    for trial in range(8):
        one, other = (make_run(step(1), step(2), run_id=f"r{trial}", agent=agent) for agent in ("one", "other"))
        events = [chance.choices(pair, weights=(4, 1))[0] for pair in zip(one, other, strict=True)]
        chance.shuffle(events)
        before, batch = events[:1], events[chance.choice((0, 1, 1)) :]
        write(store, arrived(before))
        with staging.staged(store, [message for _, message in batch]) as staged:
            outcomes.add(written := write_staged(store, staged, []))
        assert written == (len({event.writer for event, _ in events}) == 1)
        ((count,),) = store.query(f"SELECT count() FROM aer_store.events WHERE run_id = 'r{trial}'").rows
        assert count == len(events if written else before)
    assert outcomes == {True, False}


def test_first_revisions_are_stored_alike_by_the_engine_and_by_python(store, monkeypatch):
    def revision(run_id, version, *steps, change=lambda events: events, origin="otlp"):
        run = make_run(*steps, run_id=run_id)
        events = [seal(event.model_copy(update={"origin": origin})).message for event, _ in run]
        return Received(Revision(run_id=run_id, investigation_id="i1", version=version, events=change(events)), T0)

    plain = [revision("a", 7, step(1, "df")), revision("b", 2**53, step(1), step(2))]
    unusual = [
        revision("odd float", 1, step(1, cost=1e-9)),
        revision("repeats", 1, change=lambda events: events * 2),
        revision("live", 1, origin="live"),
        revision("strange", 1, change=lambda _: plain[0].message.events),
        revision("empty", 1, change=lambda _: []),
        revision("not Avro", 1, change=lambda events: [*events, b"x"]),
        revision("stored", 2),
    ]
    in_python, found = [], []
    monkeypatch.setattr(writer, "changed_rows", lambda *given: in_python.append(given[0]) or changed_rows(*given))
    for worth_staging in (1_000, 1):
        monkeypatch.setattr(staging, "WORTH_STAGING", worth_staging)
        write(store, [revision("stored", 1, step(1))])
        in_python.clear()
        write(store, [plain[0], *unusual, plain[1]])
        found.append((taken_out(store), store.query("SELECT count() FROM dead_letters").rows))
    assert in_python == [each.message for each in unusual]
    assert found[0] == found[1]
    assert found[0][1] == [[4]]


def test_each_encoded_event_is_stored_erased_or_a_dead_letter(store):
    def written(*messages):
        return write_encoded(
            store, [Raw(one, None, "spool", str(at), T0) for at, one in enumerate(messages)], Decoder()
        )

    store.command("SYSTEM START MERGES")  # which an erasure waits for
    run = one_of_each()
    assert written(*(message for _, message in run), b"not Avro") == []
    assert stored_events(store, "r1") == [event for event, _ in run]
    assert store.query("SELECT count() FROM dead_letters").rows == [[1]]
    erase = seal(Event(event_id="erase:1", investigation_id="i1", time=T0, payload=Erase()))
    erased = [erase, *make_run(run_id="r2")]
    assert [each.message for each in written(*(message for _, message in erased))] == [event for event, _ in erased]
    assert stored_events(store, "r1") == stored_events(store, "r2") == []


def test_the_sink_stores_a_backlog_in_order_whichever_way_each_batch_goes(store, cluster, monkeypatch):
    monkeypatch.setattr(kafka_sink, "_BATCH_MESSAGES", 12)
    mixed, first = one_of_each(), make_run(step(1, intent="first"), run_id="r2")
    forged, last = make_run(step(1, intent="second"), run_id="r2")[1], make_run(step(1), run_id="r3")
    sealed = [*mixed, *first, *mixed[:9], forged, *first, *mixed[:8], *last]
    messages = [message for _, message in sealed]
    messages[-3:-3] = [last[0].message + b"\x00", b"not Avro"]
    cluster.ensure_topics(PUBLIC)
    outgoing = [Outgoing(EVENTS, b"i1", message, SCHEMA) for message in messages]
    assert not Publisher(cluster).publish(outgoing[:20])
    with_registry = Publisher(cluster := replace(cluster, registry="mock://registry"))
    assert not with_registry.publish(outgoing[20:])
    monkeypatch.setattr(kafka_sink, "SchemaCatalog", lambda _: with_registry._catalog)  # which holds the mock registry
    stop = threading.Event()

    def stop_at_the_end():
        if store.query("SELECT count() FROM dead_letters").rows == [[3]] and len(stored_events(store, "r3")) == 3:
            stop.set()

    kafka_sink.run_sink(cluster, store, partial(write, store), stop, stop_at_the_end)
    for run in (mixed, first, last):
        assert stored_events(store, run[0].event.run_id) == [event for event, _ in run]
    assert store.query("SELECT count() FROM aer_store.events").rows == [[len(mixed + first + last)]]


def test_confluent_framing_is_staged_only_in_the_current_schema():
    schemas = {1: SCHEMA.text, 2: SCHEMA.text.replace('"intent"', '"aim"'), 3: current_schema(Revision).text}
    message = make_run()[0].message
    others = [*(to_confluent(message, schema_id) for schema_id in (2, 3, 4)), message, b"", b"\x00\x00"]
    decoder = Decoder(by_registry_id=schemas.get)
    assert [decoder.reframed(each, Event) for each in (to_confluent(message, 1), *others)] == [message, *others]


def test_a_batch_ends_at_its_limit_in_bytes(cluster, monkeypatch):
    monkeypatch.setattr(kafka_sink, "_BATCH_BYTES", 5_000)
    monkeypatch.setattr(kafka_sink, "_SIP_MESSAGES", 1)
    cluster.ensure_topics(PUBLIC)
    assert not Publisher(cluster).publish([Outgoing(EVENTS, b"i1", bytes(1_000), SCHEMA)] * 9)
    with closing(cluster.consumer("sipping")) as consumer:
        consumer.assign([TopicPartition(cluster.name(EVENTS), at, 0) for at in range(cluster.partitions)])
        batch, fullness = kafka_sink._next_batch(consumer, 60, is_behind=False)
    assert (len(batch), fullness) == (5, 1)
