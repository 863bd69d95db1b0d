"""The one way from a record to its bytes and its hash, and back."""

from aer.schemas.codec.decoder import Decoder
from aer.schemas.codec.hashing import event_hash
from aer.schemas.codec.well_formed import Dumped, well_formed
from aer.schemas.codec.wire import MAX_SCHEMA_CHARS, WriterSchema, current_schema, encode, to_confluent, writer_schema

__all__ = [
    "MAX_SCHEMA_CHARS",
    "Decoder",
    "Dumped",
    "WriterSchema",
    "current_schema",
    "encode",
    "event_hash",
    "to_confluent",
    "well_formed",
    "writer_schema",
]
