"""The OTLP/HTTP receiver. A request is acknowledged once its spans are synced to the spool."""

import json
import threading
from collections.abc import Iterable

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from aer.producers.chain import EventTooLarge, Sealed
from aer.producers.outlet import SpoolOutlet
from aer.producers.traces import otlp_json, otlp_protobuf
from aer.producers.traces.otlp_json import Rejected
from aer.producers.traces.sealing import seal_span
from aer.schemas.events import Span
from aer.schemas.failures import Outage
from aer.settings import Settings
from aer.web.bodies import BodyLimits, read_body
from aer.web.turns import Turns

PATH = "/v1/traces"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_LIMITS = BodyLimits(size=64 * 2**20, decompressed_size=64 * 2**20, nesting=200)
_MAX_SPANS = 100_000


class Receiver:
    def __init__(self, settings: Settings) -> None:
        self._policy = settings.policy
        self._outlet = SpoolOutlet(settings.spool, settings.cluster, settings.exit_timeout, settings.spool_limit)
        self._lock = threading.Lock()
        self._turns = Turns(running=2, waiting=16)

    async def receive(self, request: Request) -> Response:
        media_type = _media_type(request)
        if media_type not in (_PROTOBUF, _JSON):
            raise HTTPException(415, f"send {_PROTOBUF} or {_JSON}. OTLP over gRPC is not received.")
        body = await read_body(request, _LIMITS, json=media_type == _JSON)
        rejected = await self._turns.run(lambda: self._take(body, media_type))
        reason = f"{len(rejected):,} spans were rejected, the first because {rejected[0]}" if rejected else ""
        if media_type == _JSON:
            partial = {"partialSuccess": {"rejectedSpans": str(len(rejected)), "errorMessage": reason}}
            return JSONResponse(partial if rejected else {})
        counted = ExportTracePartialSuccess(rejected_spans=len(rejected), error_message=reason) if rejected else None
        return Response(ExportTraceServiceResponse(partial_success=counted).SerializeToString(), media_type=_PROTOBUF)

    def _take(self, body: bytes, media_type: str) -> list[str]:
        """Returns the reason for each span that was rejected."""
        try:
            spans = otlp_protobuf.read_spans(body) if media_type == _PROTOBUF else _from_json(body)
            events, rejected = self._sealed(spans)
        except ValueError as error:
            raise HTTPException(400, f"the body is not an OTLP trace request: {error}") from error
        try:
            with self._lock:
                self._outlet.write_all(events)
        except OSError as error:
            raise Outage(f"the spool cannot take spans now: {error.strerror}") from error
        return rejected

    def _sealed(self, spans: Iterable[Span | Rejected]) -> tuple[list[Sealed], list[str]]:
        events, rejected = [], []
        for number, span in enumerate(spans):
            if number == _MAX_SPANS:
                raise HTTPException(413, f"the request has over {_MAX_SPANS:,} spans. Send fewer at a time.")
            try:
                if isinstance(span, Rejected):
                    rejected.append(span.reason)
                else:
                    events.append(seal_span(span, self._policy))
            except EventTooLarge as error:
                rejected.append(str(error))
        return events, rejected


def failure(request: Request, status: int, message: str, headers: dict[str, str]) -> Response:
    """The specification asks for a google.rpc.Status, in the request's own encoding."""
    if _media_type(request) != _PROTOBUF:
        return JSONResponse({"message": message}, status, headers)
    # On the wire that is this message too: its text is field 2 in both.
    return Response(ExportTracePartialSuccess(error_message=message).SerializeToString(), status, headers, _PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _from_json(body: bytes) -> Iterable[Span | Rejected]:
    document = json.loads(body or b"{}")
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return otlp_json.read_spans(document) if document else ()
