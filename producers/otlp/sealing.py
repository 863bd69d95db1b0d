"""A received span as a finished event."""

from aer.producers.chain import Envelope, Sealed
from aer.producers.privacy import Privacy
from aer.schemas.codec import event_encoder, well_formed
from aer.schemas.events import Event, Span

_SHARED = {"origin": "otlp"}
_ENVELOPE = Envelope(_SHARED, event_encoder(_SHARED, ("event_id", "run_id", "time", "payload")))


def seal_span(span: Span, privacy: Privacy) -> Sealed:
    """Redacts, hashes and encodes a span. A trace is a run, so its spans are found, kept and erased by the run's id."""
    payload = span.model_dump(exclude_none=True)
    if privacy.redactor and privacy.redactor.payload(payload):
        span = Span.model_validate(payload)  # a placeholder may be longer than what it replaced
    event_id, time = f"span:{span.trace_id}:{span.span_id}", span.ended_at or span.started_at
    own = {"event_id": event_id, "run_id": span.trace_id, "time": time, "payload": payload}
    is_valid = well_formed(Event, {"event_id": event_id}) is not None  # the span's own limits hold for the rest
    return _ENVELOPE.seal(own, span.trace_id, privacy, is_valid)[1]
