"""Messages as bytes: Avro in single-object encoding, or in Confluent's framing."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from aer.schemas.codec.avro_schemas import committed
from aer.schemas.codec.schema_limits import check_bounded
from aer.schemas.codec.validator import Dumped
from aer.schemas.codec.writer import Seal, event_writer, record_writers
from aer.schemas.errors import BadMessage
from aer.schemas.events import Event
from aer.schemas.fields import Record, without_nulls

SINGLE_OBJECT = b"\xc3\x01"  # then the schema's 8-byte CRC-64-AVRO fingerprint
CONFLUENT = b"\x00"  # then the schema's 4-byte registry id
MAX_SCHEMA_CHARS = 2**20
HEADER_BYTES = len(SINGLE_OBJECT) + 8


@dataclass(frozen=True)
class WriterSchema:
    text: str
    name: str
    fingerprint: bytes
    parsed: Any


@lru_cache(maxsize=256)
def writer_schema(text: str) -> WriterSchema:
    """Parses a schema from any producer. Raises `BadMessage` for one that is malformed or unbounded."""
    if len(text) > MAX_SCHEMA_CHARS:
        raise BadMessage(f"its writer schema is over the limit of {MAX_SCHEMA_CHARS // 2**20} MiB")
    try:
        bare = json.loads(text, object_hook=_bare)
        parsed = fastavro.parse_schema(bare)
        check_bounded(parsed)
        digest = fingerprint(to_parsing_canonical_form(bare), "CRC-64-AVRO")
        return WriterSchema(text, bare["name"].rpartition(".")[2], bytes.fromhex(digest), parsed)
    except BadMessage:
        raise
    except Exception as error:  # fastavro has no common base for what a malformed schema raises
        raise BadMessage(f"its writer schema is not an Avro record schema: {error!r:.200}") from error


def _bare(node: dict[str, Any]) -> dict[str, Any]:
    """A schema's node without logical types or private keys.

    Without logical types, instants stay integers. A key that begins "__" would have fastavro skip its checks.
    """
    return {key: value for key, value in node.items() if key != "logicalType" and not key.startswith("__")}


@cache
def current_schema(model: type[Record]) -> WriterSchema:
    """The schema in which this release writes a model."""
    return writer_schema(committed(model)[-1])


@cache
def current_header(model: type[Record]) -> bytes:
    """The bytes that begin each message of a model that this release writes."""
    return SINGLE_OBJECT + current_schema(model).fingerprint


def encode(message: Record) -> bytes:
    """Writes any message as it is. An event keeps the hash that it has."""
    model, datum = type(message), message.model_dump(exclude_none=True)
    return current_header(model) + record_writers(model, False)(*datum)(datum)[0]


def event_encoder(shared: Dumped, own: tuple[str, ...]) -> Seal:
    """Gives a `hash_and_encode` for events that have the `shared` fields, which are written only once.

    It takes each event's `own` fields, in that order. Those may be None, and the shared ones may not.
    """
    return event_writer(current_header(Event), (*shared,), own)(shared)


def hash_and_encode(event: Dumped) -> tuple[str, bytes]:
    """Returns a checked event's hash, and its message with that hash in it."""
    return event_encoder({}, (*event,))(event)


def event_hash(event: Event | dict[str, Any]) -> str:
    """What the hash of an event, or of its dump, must be if nothing has changed since it was recorded."""
    return hash_and_encode(without_nulls(event) if isinstance(event, dict) else event.model_dump(exclude_none=True))[0]


def to_confluent(message: bytes, schema_id: int) -> bytes:
    """The same datum as a single-object `message`, framed for a schema registry."""
    return CONFLUENT + schema_id.to_bytes(4, "big") + message[HEADER_BYTES:]
