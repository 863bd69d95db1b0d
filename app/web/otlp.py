"""The OTLP/HTTP receiver. A request is acknowledged once its spans are synced to the spool."""

import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from aer.producers.outlet import SpoolOutlet
from aer.producers.traces.requests import TooManySpans
from aer.producers.traces.sealer import Sealer
from aer.schemas.failures import Outage
from aer.settings import Settings
from aer.web.bodies import BodyLimits, read_body
from aer.web.turns import Turns

PATH = "/v1/traces"
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_LIMITS = BodyLimits(size=64 * 2**20, decompressed_size=64 * 2**20, nesting=200)


class Receiver:
    def __init__(self, settings: Settings) -> None:
        self._sealer = Sealer(settings.policy, share=settings.redact_callback is None)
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
            events, rejected = self._sealer.seal(body, media_type == _JSON)
        except TooManySpans as error:
            raise HTTPException(413, str(error)) from error
        except ValueError as error:
            raise HTTPException(400, f"the body is not an OTLP trace request: {error}") from error
        try:
            with self._lock:
                self._outlet.write_all(events)
        except OSError as error:
            raise Outage(f"the spool cannot take spans now: {error.strerror}") from error
        return rejected


def failure(request: Request, status: int, message: str, headers: dict[str, str]) -> Response:
    """The specification asks for a google.rpc.Status, in the request's own encoding."""
    if _media_type(request) != _PROTOBUF:
        return JSONResponse({"message": message}, status, headers)
    # On the wire that is this message too: its text is field 2 in both.
    return Response(ExportTracePartialSuccess(error_message=message).SerializeToString(), status, headers, _PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
