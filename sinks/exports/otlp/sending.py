"""Sends requests by OTLP/HTTP. No message quotes a header or the URL's path, query or password."""

import gzip
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from aer.producers.transport.http_client import Answer, HttpClient, NoAnswer, basic_auth, http_url
from aer.producers.transport.http_retries import RetryPolicy
from aer.schemas.errors import Halt, Outage
from aer.sinks.exports.otlp.requests import span_count

ATTEMPTS = 6
# The specification forbids a retry after any other status. The five waits come to at least 31 s.
_RETRIES = RetryPolicy((429, 502, 503, 504), first_wait=1.25, longest_wait=20, longest_retry_after=120)
_ABOUT_THE_BATCH = (400, 413, 422)  # so the next may fare better
_ANSWER_SECONDS = 60
_MAX_ANSWER_BYTES = 64 * 2**10
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*=\s*(.*?)\s*", re.ASCII)
_OWN_HEADERS = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
_ADVICE = {401: "give credentials with --header", 403: "check the credentials", 404: "check the URL's path"}


class Rejection(NamedTuple):
    """How many spans the receiver refused, and why. A reason with no spans is a warning."""

    spans: int
    reason: str


def read_headers(environment: Mapping[str, str], flags: Iterable[str]) -> dict[str, str]:
    """The headers that OpenTelemetry's variables and the --header flags give. Only the variables have % escapes."""
    variables = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
    given = [
        (name, unquote(pair)) for name in variables for pair in environment.get(name, "").split(",") if pair.strip()
    ]
    headers = {}
    for source, pair in (*given, *(("--header", flag) for flag in flags)):
        if not ((match := _HEADER.fullmatch(pair)) and match[2].isascii() and match[2].isprintable()):
            raise ValueError(f"{source} holds a header that is not NAME=VALUE in printable ASCII")
        headers[match[1].lower()] = match[2]
    return headers


class Receiver:
    """Sends batches to an OTLP receiver. Raises ValueError for an unusable URL; one with no path gets /v1/traces."""

    def __init__(self, url: str, headers: Mapping[str, str], sleep: Callable[[float], None] = time.sleep) -> None:
        if not (parsed := http_url(url)):
            raise ValueError("the URL must be like http://localhost:4318; gRPC is not supported")
        if parsed.path in (None, "", "/"):
            parsed = parsed._replace(path="/v1/traces")
        self._http = HttpClient(parsed, timeout=_ANSWER_SECONDS, max_bytes=_MAX_ANSWER_BYTES)
        self.name = self._http.origin
        self._headers, self._sleep = {**headers, **_OWN_HEADERS}, sleep
        values = (basic_auth(parsed) or "", *headers.values())
        self._secrets = {word for value in values for word in value.split() if word[7:]}

    def send(self, request: ExportTraceServiceRequest) -> Rejection | None:
        """Sends one batch, and returns what was rejected. Raises `Outage` or `Halt` if later batches would fail too."""
        status, headers, answer = self._post(gzip.compress(request.SerializeToString(), compresslevel=3))
        media_type = headers.get("content-type", "")
        if status in _ABOUT_THE_BATCH:
            return Rejection(span_count(request), f"HTTP {status} {self._quoted(answer)}".strip())
        if not 200 <= status < 300:
            advice = "redirects are not followed, so give the final URL" if status < 400 else _ADVICE.get(status)
            raise Halt(f"{self.name} answered HTTP {status}; {advice or self._quoted(answer) or 'see its log'}")
        if "html" in media_type:
            raise Halt(f"{self.name} answered with a web page, so it is not an OTLP receiver; check the URL's path")
        response = ExportTraceServiceResponse()
        with suppress(DecodeError, json_format.ParseError, ValueError):  # some receivers answer "OK"
            if "json" in media_type:
                json_format.Parse(answer, response, ignore_unknown_fields=True)
            else:
                response.ParseFromString(answer)
        rejected, reason = response.partial_success.rejected_spans, response.partial_success.error_message
        return Rejection(max(rejected, 0), self._quoted(reason.encode())) if rejected or reason else None

    def close(self) -> None:
        self._http.close()

    def _post(self, body: bytes) -> Answer:
        try:
            answer = _RETRIES.send(lambda: self._http.post(body, self._headers), ATTEMPTS - 1, self._sleep)
        except NoAnswer as failure:
            raise Halt(str(failure)) if failure.kind == "tls" else Outage(f"{failure}, {ATTEMPTS} times") from None
        if answer.status not in _RETRIES.statuses:
            return answer
        if (wait := answer.retry_after()) > _RETRIES.longest_retry_after:
            raise Outage(f"{self.name} asks for a wait of {wait:,.0f} seconds")
        raise Outage(f"{self.name} answered HTTP {answer.status}, {ATTEMPTS} times")

    def _quoted(self, answer: bytes) -> str:
        """The readable part of an answer, which may be text, JSON or a protobuf Status."""
        text = answer.decode(errors="ignore")
        for secret in self._secrets:
            text = text.replace(secret, "[header]")
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300]
