"""A decoded message together with where it came from, as hosts hand it to projections and to the sink."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from aer.schemas.codec import Decoder
from aer.schemas.errors import BadMessage
from aer.schemas.fields import Record, now
from aer.schemas.projections import DeadLetter

M = TypeVar("M", bound=Record)
M_co = TypeVar("M_co", bound=Record, covariant=True)


class Raw(NamedTuple):
    """A message's bytes, and where they came from.

    `arrived_at` is when the spool or the broker took the message, not when it was read.
    """

    value: bytes
    key: bytes | None
    source: str
    position: str
    arrived_at: int
    partition: int | None = None
    offset: int | None = None
    topic_id: str | None = None

    @classmethod
    def from_kafka(
        cls,
        topic: str,
        partition: int,
        offset: int,
        key: bytes | None,
        value: bytes | None,
        ms: int,
        topic_id: str | None = None,
    ) -> Self:
        return cls(value or b"", key, topic, f"{partition}@{offset}", max(ms, 0) * 1_000, partition, offset, topic_id)

    def dead_letter(self, reason: str) -> DeadLetter:
        return DeadLetter.of(
            self.value, key=self.key, source=self.source, position=self.position, reason=reason, at=now()
        )

    def decode(self, decoder: Decoder, model: type[M]) -> "Received[M] | Received[DeadLetter]":
        try:
            return Received(decoder.decode(self.value, model), self.arrived_at, self)
        except BadMessage as error:
            return Received(self.dead_letter(str(error)), self.arrived_at)


@dataclass(slots=True)  # never changed, but a frozen one takes four times as long to make
class Received(Generic[M_co]):
    """A decoded message. `raw` is absent for a message that was made in this process and never encoded."""

    message: M_co
    arrived_at: int
    raw: Raw | None = None


Write = Callable[[Sequence[Received[Record]]], None]
"""Returns once a batch is safe at its destination."""
