"""A batch of Avro events that the embedded engine decodes and checks, several times quicker than Python does.

It takes only what is plainly valid, in this release's schema, and leaves the rest to the decoder.
"""

import json
import logging
import random
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import fastavro

from aer.schemas.codec import Decoder, current_header, current_schema
from aer.schemas.errors import BadMessage, Outage
from aer.schemas.events import Event
from aer.sinks.clickhouse.results import PACKED_IDS, packed
from aer.sinks.clickhouse.staging import queries
from aer.sinks.clickhouse.store import Session, Store

log = logging.getLogger("aer")

WORTH_STAGING = 1_000  # planning the queries takes as long as making about this many rows in Python
_MAX_BYTES = 400_000  # the decoder counts the parts of a message that is much larger
_SAMPLE = 100  # a kind that none of so many has is rare enough to leave to the decoder
_PARTS_A_WRITE = 15_000  # after each, this thread may wait 5 ms for its turn in Python
_DECLINED = "SELECT position FROM staged WHERE NOT plain ORDER BY position"
_OUTLINES = """
SELECT position, event_id, hash, nullIf(run_id, ''), nullIf(seq, -1), origin,
    investigation_id, agent, toUnixTimestamp64Micro(run_started_at)
FROM staged WHERE plain
"""
_FIRST_OF_EACH_WRITER = "ORDER BY seq LIMIT 1 BY run_id, investigation_id, agent, run_started_at, seq < 0"
_ALL_NEW = f"SELECT uniqExactIf(event_id, event_id NOT IN {PACKED_IDS}) = count() FROM staged WHERE plain"
_REVISION = "JSONExtract({revisions:String}, 'Array(UInt64)')[position + 1]"
_decoder = cache(Decoder)


class Outline(NamedTuple):
    """As much of an event as it takes to tell whether it may be stored."""

    position: int
    event_id: str
    hash: str
    run_id: str | None
    seq: int | None
    origin: str
    writer: tuple[str | None, str | None, int | None]


class Staged(NamedTuple):
    """The events that the engine took. Positions are those of the messages that were given to `staged`."""

    taken: int
    declined: list[int]
    names: list[str]
    session: Session
    store: Store

    def columns(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[list[Any]]:
        """Runs a query on the batch, and gives its columns: none at all if there are no rows."""
        return list(json.loads(self.session(sql, parameters or {}, "JSONCompactColumns")))

    def outlines(self, which: str = "ORDER BY position") -> list[Outline]:
        if not (columns := self.columns(_OUTLINES + which)):
            return []
        *own, investigations, agents, starts = columns
        return list(map(Outline._make, zip(*own, zip(investigations, agents, starts, strict=True), strict=True)))

    def firsts(self) -> list[Outline]:
        """For each run and writer, the earliest event in the chain and one outside it."""
        return self.outlines(_FIRST_OF_EACH_WRITER)

    def are_all_new(self, known_ids: Iterable[str]) -> bool:
        """Whether no event has one of these ids, or that of another."""
        return bool(self.columns(_ALL_NEW, {"ids": packed(known_ids)})[0][0])

    def insert(self, leaving_out: Sequence[int], revisions: Sequence[int] = ()) -> None:
        """Stores the staged events.

        Any `revisions` are by position. Raises `BadMessage` if ClickHouse refuses a row.
        """
        names, parameters = [*self.names, "revision"], {"left": leaving_out, "revisions": json.dumps(revisions)}
        rows = f"SELECT {', '.join(self.names)}, {_REVISION} AS revision FROM staged"
        rows += " WHERE plain AND position NOT IN {left:Array(UInt64)}"
        if self.store.is_embedded:
            self.session(f"INSERT INTO aer_store.events ({', '.join(names)}) {rows}", parameters, None)
        else:
            self.store.insert_raw("events", self.session(rows, parameters, "Native"), "Native", names)


def stageable(messages: Sequence[bytes]) -> list[int]:
    """The positions of those that `staged` may be given."""
    header = current_header(Event)
    return [at for at, message in enumerate(messages) if message.startswith(header) and len(message) < _MAX_BYTES]


@contextmanager
def staged(store: Store, messages: Sequence[bytes]) -> Iterator[Staged | None]:
    """Has the engine decode and check a batch.

    None if the messages are few, or one is so damaged that the engine gives up.
    """
    if len(messages) < WORTH_STAGING or not (kinds := queries.kinds_for(_sampled_kinds(messages))):
        yield None
        return
    with ExitStack() as held:
        try:
            stored_as = store.column_types("events")
            types = {name: stored_as[name] for name in queries.columns(kinds)}
            session = held.enter_context(store.local_session(queries.SETTINGS))
            held.callback(_drop, session)
            _create(session, types | {"position": "UInt64", "plain": "UInt8"})
            _load(session, messages, kinds)
            declined = list(map(int, session(_DECLINED, {}, "TSV").split()))
            batch = Staged(len(messages) - len(declined), declined, list(types), session, store)
        except (BadMessage, Outage, OSError) as error:
            log.info("a batch is decoded the slower way, because of %s", error)
            batch = None
        yield batch


def _sampled_kinds(messages: Sequence[bytes]) -> set[str]:
    """The kinds in a sample of the messages. It is random, since a fixed stride could keep in step with runs."""
    kinds = set[str]()
    for message in random.Random(0).sample(messages, min(_SAMPLE, len(messages))):
        with suppress(BadMessage):
            kinds.add(_decoder().decode(message, Event).payload.kind)
    return kinds


def _create(session: Session, types: Mapping[str, str]) -> None:
    columns = ", ".join(f"{name} {type_name}" for name, type_name in types.items())
    session(f"CREATE TEMPORARY TABLE staged ({columns}) ENGINE = Memory", {}, None)


def _drop(session: Session) -> None:
    with suppress(Outage):  # the session's next batch then takes the slower way, and tries this again
        session("DROP TEMPORARY TABLE IF EXISTS staged", {}, None)


def _load(session: Session, messages: Sequence[bytes], kinds: queries.Kinds) -> None:
    # Each message has a block to itself, and is followed by bytes that no producer knows. If they are not
    # the next that the engine reads, the message is longer or shorter than its record.
    ending = secrets.token_bytes(16)
    parts = [ending * 2] * (3 * len(messages))
    parts[0::3], parts[1::3] = map(_block_start, map(len, messages)), messages
    with tempfile.TemporaryFile() as file:  # nameless, so a crash leaves no copy for an erasure to miss
        file.write(_container_start() + ending)
        for first in range(0, len(parts), _PARTS_A_WRITE):
            file.write(b"".join(parts[first : first + _PARTS_A_WRITE]))
        file.seek(0)  # flushes too
        # Not as parameters, for which the client would go through the whole query in Python.
        avro = f"file('/dev/fd/{file.fileno()}', Avro, '{queries.structure(kinds)}, ending FixedString(16)')"
        source = f"SELECT *, ending = unhex('{ending.hex()}') AS whole FROM {avro}"
        session(f"INSERT INTO staged WITH source AS ({source}) {queries.rows_of(kinds)}", {}, None)


@cache
def _container_start() -> bytes:
    """The header of an Avro container for the batch.

    Up to the sync marker. Its schema takes in each message's header, which then need not be cut off.
    """
    schema = json.loads(current_schema(Event).text.replace('"logicalType"', '"unread"'))
    header, ending = (
        {"name": name, "type": {"type": "fixed", "name": name, "size": size}}
        for name, size in (("header", len(current_header(Event))), ("ending", 16))
    )
    schema["fields"] = [header, *schema["fields"], ending]
    return b"Obj\x01" + _avro({"type": "map", "values": "string"}, {"avro.schema": json.dumps(schema)})


@lru_cache(maxsize=2**15)
def _block_start(message_bytes: int) -> bytes:
    return _avro("long", 1) + _avro("long", message_bytes + 16)


def _avro(schema: str | dict[str, str], value: object) -> bytes:
    fastavro.schemaless_writer(out := BytesIO(), schema, value)
    return out.getvalue()
