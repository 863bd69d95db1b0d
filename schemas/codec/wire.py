"""Messages as bytes: Avro in single-object encoding, or in Confluent's framing."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from aer.schemas.codec.avro_schemas import committed
from aer.schemas.codec.avro_writer import RecordWriter
from aer.schemas.codec.schema_limits import check_bounded
from aer.schemas.errors import BadMessage
from aer.schemas.fields import Record

SINGLE_OBJECT = b"\xc3\x01"  # then the schema's 8-byte CRC-64-AVRO fingerprint
CONFLUENT = b"\x00"  # then the schema's 4-byte registry id
MAX_SCHEMA_CHARS = 2**20
_HEADER_BYTES = 10


@dataclass(frozen=True)
class WriterSchema:
    text: str
    name: str
    fingerprint: bytes
    parsed: Any


@lru_cache(maxsize=256)
def writer_schema(text: str) -> WriterSchema:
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
    """Without logical types, instants stay integers. A key that begins "__" would have fastavro skip its checks."""
    return {key: value for key, value in node.items() if key != "logicalType" and not key.startswith("__")}


@cache
def current_schema(model: type[Record]) -> WriterSchema:
    return writer_schema(committed(model)[-1])


def encode(message: Record) -> bytes:
    return encode_datum(type(message), vars(message))


def encode_datum(model: type[Record], datum: dict[str, Any]) -> bytes:
    header, writer = _encoding(model)
    return header + writer.write(datum)


@cache
def _encoding(model: type[Record]) -> tuple[bytes, RecordWriter]:
    schema = current_schema(model)
    return SINGLE_OBJECT + schema.fingerprint, RecordWriter(json.loads(schema.text))


def to_confluent(message: bytes, schema_id: int) -> bytes:
    """The same datum as a single-object `message`, framed for a schema registry."""
    return CONFLUENT + schema_id.to_bytes(4, "big") + message[_HEADER_BYTES:]
