"""Writes a new .avsc file for each model that has changed."""

from aer.schemas.codec.avro_schemas import write_changed

write_changed()
