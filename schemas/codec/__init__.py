"""The one way from a record to its bytes and its hash, and back. Import it only by these names.

The validator, the writer, the reader and the Avro schemas are all generated from the models, by way of `shapes`.
To add a field, add it to its model and run `python -m aer.schemas.codec`.
"""

from aer.schemas.codec.decoder import Decoder
from aer.schemas.codec.shapes import Shape, kind_of, shapes_of
from aer.schemas.codec.validator import Dumped, well_formed
from aer.schemas.codec.wire import (
    MAX_SCHEMA_CHARS,
    WriterSchema,
    current_header,
    current_schema,
    encode,
    event_encoder,
    event_hash,
    hash_and_encode,
    to_confluent,
    writer_schema,
)

__all__ = [
    "MAX_SCHEMA_CHARS",
    "Decoder",
    "Dumped",
    "Shape",
    "WriterSchema",
    "current_header",
    "current_schema",
    "encode",
    "event_encoder",
    "event_hash",
    "hash_and_encode",
    "kind_of",
    "shapes_of",
    "to_confluent",
    "well_formed",
    "writer_schema",
]
