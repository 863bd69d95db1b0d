"""A long trace, put away so that a few more spans need not have all of it read and written again."""

import zlib
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from aer.producers.traces.trace import Trace
from aer.schemas.events import Span

_MAX_WAITING_BYTES = 2**19


class ParkedTrace(BaseModel):
    """A compressed trace, and the spans that have come since.

    A stored format: add only fields with defaults. room is the number of spans that may wait beside the trace.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)

    packed: bytes
    room: int
    waiting: list[Span] = []
    waiting_bytes: int = 0

    @classmethod
    def of(cls, trace: Trace, room: int) -> Self:
        return cls(packed=zlib.compress(trace.model_dump_json(exclude_defaults=True).encode(), 1), room=room)

    def with_spans(self, spans: Sequence[Span]) -> Self | None:
        """A copy with more spans waiting, or None if they do not fit."""
        if len(self.waiting) + len(spans) > self.room:
            return None
        size = self.waiting_bytes + sum(len(span.model_dump_json(exclude_none=True).encode()) for span in spans)
        if size > _MAX_WAITING_BYTES:
            return None
        return self.model_copy(update={"waiting": [*self.waiting, *spans], "waiting_bytes": size})

    def trace(self) -> Trace:
        return Trace.model_validate_json(zlib.decompress(self.packed)).with_spans(self.waiting)
