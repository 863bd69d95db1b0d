"""A batch of Avro events that the embedded engine decodes and checks, several times quicker than Python does.

It takes only what is plainly valid, in this release's schema, and leaves the rest to the decoder.
"""

import json
import logging
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from io import BytesIO
from typing import NamedTuple

import fastavro

from aer.schemas.events import Event
from aer.schemas.failures import BadMessage, Outage
from aer.schemas.wire import SINGLE_OBJECT, current_schema
from aer.sinks import staging_sql
from aer.sinks.store import Session, Store

log = logging.getLogger("aer")

WORTH_STAGING = 2_000  # planning the query takes as long as decoding about this many in Python
_MAX_BYTES = 400_000  # the decoder counts the parts of a message that is much larger
_SOURCE = "(SELECT *, ending = unhex({ending:String}) AS whole FROM file({path:String}, Avro, {structure:String}))"
_OUTLINES = """
SELECT position, _event_id, _hash, nullIf(_run_id, ''), nullIf(_seq, -1), _origin,
    _investigation_id, _agent, toUnixTimestamp64Micro(_run_started_at)
FROM staged WHERE plain
"""
_FIRST_OF_EACH_WRITER = "ORDER BY _seq LIMIT 1 BY _run_id, _investigation_id, _agent, _run_started_at, _seq < 0"
_TAKEN = "SELECT position, _event_id FROM staged WHERE plain"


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

    positions: set[int]
    event_ids: set[str]
    firsts: list[Outline]  # for each run and writer, the earliest event in the chain and one outside it
    session: Session
    store: Store

    def outlines(self) -> list[Outline]:
        return _outlines(self.session, "ORDER BY position")

    def insert(self, leaving_out: Sequence[int]) -> None:
        """Raises `BadMessage` if ClickHouse refuses a row."""
        names = list(staging_sql.columns())
        rows = f"SELECT {', '.join(f'_{name} AS {name}' for name in names)} FROM staged"
        rows += " WHERE plain AND position NOT IN {left:Array(UInt64)}"
        if self.store.is_embedded:
            self.session(f"INSERT INTO aer_store.events ({', '.join(names)}) {rows}", {"left": leaving_out}, None)
        else:
            self.store.insert_raw("events", self.session(rows, {"left": leaving_out}, "Native"), "Native", names)


def is_stageable(message: bytes) -> bool:
    return message.startswith(_header()) and len(message) < _MAX_BYTES


@contextmanager
def staged(store: Store, messages: Sequence[bytes]) -> Iterator[Staged | None]:
    """All the messages are stageable. None if they are few, or one is so damaged that the engine gives up."""
    if len(messages) < WORTH_STAGING:
        yield None
        return
    with ExitStack() as held:
        try:
            session = held.enter_context(store.local_session(staging_sql.SETTINGS))
            held.callback(_drop, session)
            _load(session, messages)
            positions, event_ids = json.loads(session(_TAKEN, {}, "JSONCompactColumns")) or ([], [])
            batch = Staged(set(positions), set(event_ids), _outlines(session, _FIRST_OF_EACH_WRITER), session, store)
        except (BadMessage, Outage, OSError) as error:
            log.info("a batch is decoded the slower way, because of %s", error)
            batch = None
        yield batch


def _drop(session: Session) -> None:
    with suppress(Outage):  # the session's next batch then takes the slower way, and tries this again
        session("DROP TEMPORARY TABLE IF EXISTS staged", {}, None)


def _load(session: Session, messages: Sequence[bytes]) -> None:
    # Each message has a block to itself, and is followed by bytes that no producer knows. If they are not
    # the next that the engine reads, the message is longer or shorter than its record.
    ending = secrets.token_bytes(16)
    parts = [ending * 2] * (3 * len(messages))
    parts[0::3], parts[1::3] = map(_block_start, map(len, messages)), messages
    with tempfile.TemporaryFile(buffering=2**18) as file:  # nameless, so a crash leaves no copy for an erasure to miss
        file.write(_container_start() + ending)
        file.writelines(parts)
        file.seek(0)  # flushes too
        structure = f"{staging_sql.structure()}, ending FixedString(16)"
        parameters = {"path": f"/dev/fd/{file.fileno()}", "structure": structure, "ending": ending.hex()}
        rows = staging_sql.rows_from(_SOURCE)
        session(f"CREATE TEMPORARY TABLE staged ENGINE = Memory AS {rows} SETTINGS max_threads = 1", parameters, None)


def _outlines(session: Session, which: str) -> list[Outline]:
    if not (columns := json.loads(session(_OUTLINES + which, {}, "JSONCompactColumns"))):
        return []
    *own, investigations, agents, starts = columns
    return list(map(Outline._make, zip(*own, zip(investigations, agents, starts, strict=True), strict=True)))


@cache
def _header() -> bytes:
    return SINGLE_OBJECT + current_schema(Event).fingerprint


@cache
def _container_start() -> bytes:
    """Up to the sync marker. Its schema takes in each message's header, which then need not be cut off."""
    schema = json.loads(current_schema(Event).text.replace('"logicalType"', '"unread"'))
    header, ending = (
        {"name": name, "type": {"type": "fixed", "name": name, "size": size}}
        for name, size in (("header", len(_header())), ("ending", 16))
    )
    schema["fields"] = [header, *schema["fields"], ending]
    return b"Obj\x01" + _avro({"type": "map", "values": "string"}, {"avro.schema": json.dumps(schema)})


@lru_cache(maxsize=2**15)
def _block_start(message_bytes: int) -> bytes:
    return _avro("long", 1) + _avro("long", message_bytes + 16)


def _avro(schema: str | dict[str, str], value: object) -> bytes:
    fastavro.schemaless_writer(out := BytesIO(), schema, value)
    return out.getvalue()
