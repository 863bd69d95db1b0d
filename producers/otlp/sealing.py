"""A received span as a finished event."""

import hashlib
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from aer.producers.chain import MAX_EVENT_BYTES, Sealed, seal
from aer.producers.privacy import Privacy
from aer.schemas.codec import Decoder
from aer.schemas.codec.wire import encode_datum
from aer.schemas.events import Event, Span

_IN_HASHED_ORDER = sorted(Span.model_fields)
_HASH_VERSION = Event.model_fields["hash_version"].default


class _SealedSpan(Sealed):
    """Holds no more than the spool needs, so that it passes quickly from one process to another."""

    __slots__ = ()

    def __init__(self, key: str, message: bytes) -> None:
        self.key, self.message = key, message

    @property
    def event(self) -> Event:
        return Decoder().decode(self.message, Event)

    def __reduce__(self) -> tuple[Any, ...]:
        return _SealedSpan, (self.key, self.message)


def span_event(span: Span) -> Event:
    """A trace is a run, so its spans are found, kept and erased by the run's id."""
    return Event(event_id=_id(span), run_id=span.trace_id, time=_time(span), origin="otlp", payload=span)


def seal_span(span: Span, privacy: Privacy) -> Sealed:
    """What `seal` gives for `span_event`. An ordinary span is flat, so it needs no model, dump or sorting encoder."""
    if privacy.capture != "full" or span.model_extra or len(span.trace_id) + len(span.span_id) > 1_000:
        return seal(span_event(span), privacy)
    fields = vars(span)
    payload = {name: value for name in _IN_HASHED_ORDER if (value := fields[name]) is not None}
    if not (privacy.redactor and privacy.redactor.payload(payload)):
        datum = {
            "cuts": [],
            "event_id": _id(span),
            "hash_version": _HASH_VERSION,
            "origin": "otlp",
            "payload": payload,
            "run_id": span.trace_id,
        }
        if (time := _time(span)) is not None:
            datum["time"] = time
        datum["hash"] = hashlib.sha256(to_json(datum)).hexdigest()
        if len(message := encode_datum(Event, datum)) <= MAX_EVENT_BYTES:
            return _SealedSpan(span.trace_id, message)
    return seal(span_event(Span.model_validate(payload)), replace(privacy, redactor=None))


def _id(span: Span) -> str:
    return f"span:{span.trace_id}:{span.span_id}"


def _time(span: Span) -> int | None:
    return span.ended_at or span.started_at
