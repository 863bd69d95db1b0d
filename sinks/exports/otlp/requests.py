"""Runs as OTLP requests, and those as JSON Lines."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from aer.sinks.exports.otlp.values import attributes

Request = ExportTraceServiceRequest

MAX_BATCH_SPANS = 512  # as OpenTelemetry's own batches
MAX_BATCH_BYTES = 3 * 2**20  # under the 4 MiB that a collector's gRPC hop allows by default


def batches(runs: Iterable[tuple[str, Sequence[Span]]]) -> Iterator[Request]:
    """Groups each run's agent and spans into requests. A span that is larger than a batch goes alone."""
    request, count, size = Request(), 0, 0
    for agent, spans in runs:
        scope = None
        for span in spans:
            if count == MAX_BATCH_SPANS or (count and size + span.ByteSize() > MAX_BATCH_BYTES):
                yield request
                request, count, size, scope = Request(), 0, 0, None
            if scope is None:
                resource = request.resource_spans.add()
                resource.resource.attributes.extend(attributes({"service.name": agent}))
                scope = resource.scope_spans.add()
                scope.scope.name = "aer"
            scope.spans.append(span)
            count, size = count + 1, size + span.ByteSize()
    if count:
        yield request


def span_count(request: Request) -> int:
    return sum(len(scope.spans) for resource in request.resource_spans for scope in resource.scope_spans)


def json_line(request: Request) -> bytes:
    """A request as a line of OTLP's JSON, which differs from protobuf's: ids are hex, and enums are numbers."""
    data = MessageToDict(request, use_integers_for_enums=True)
    for span in (span for held in data["resourceSpans"] for scope in held["scopeSpans"] for span in scope["spans"]):
        for holder in (span, *span.get("links", ())):
            for name in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[name] = b64decode(holder[name]).hex()
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"
