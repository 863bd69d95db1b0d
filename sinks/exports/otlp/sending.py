"""Sends requests by OTLP/HTTP. No message quotes a header or the URL's path, query or password."""

import gzip
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import urllib3
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter
from urllib3.exceptions import HTTPError, InvalidHeader, LocationParseError, SSLError

from aer.schemas.errors import Halt, Outage
from aer.sinks.exports.otlp.requests import span_count

ATTEMPTS = 6
_TRY_AGAIN = (429, 502, 503, 504)  # the specification forbids a retry after any other
_ABOUT_THE_BATCH = (400, 413, 422)  # so the next may fare better
_LONGEST_WAIT = 120
_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_MAX_ANSWER_BYTES = 64 * 2**10
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*=\s*(.*?)\s*", re.ASCII)
_OWN_HEADERS = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
_ADVICE = {401: "give credentials with --header", 403: "check the credentials", 404: "check the URL's path"}
_backoff = wait_exponential_jitter(max=16)


class Rejection(NamedTuple):
    """A reason with no spans is the receiver's warning."""

    spans: int
    reason: str


class _Busy(Outage):
    retry_after = 0.0


def read_headers(environment: Mapping[str, str], flags: Iterable[str]) -> dict[str, str]:
    """The variables are lists with percent escapes, as OpenTelemetry defines them. A flag is taken as it is."""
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
    """Raises ValueError for an unusable URL. One with no path gets /v1/traces."""

    def __init__(self, url: str, headers: Mapping[str, str], sleep: Callable[[float], None] = time.sleep) -> None:
        try:
            parsed = urllib3.util.parse_url(url)
        except LocationParseError:
            parsed = urllib3.util.Url()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise ValueError("the URL must be like http://localhost:4318; gRPC is not supported")
        self.name = f"{parsed.scheme}://{parsed.netloc}"
        self._url = parsed._replace(auth=None, path=parsed.path if (parsed.path or "/") != "/" else "/v1/traces").url
        basic = urllib3.make_headers(basic_auth=unquote(parsed.auth, "latin-1")) if parsed.auth else {}
        self._headers = {"user-agent": "aer", **basic, **headers, **_OWN_HEADERS}
        self._secrets = {word for value in (*basic.values(), *headers.values()) for word in value.split() if word[7:]}
        self._pool = urllib3.PoolManager(retries=False, timeout=_TIMEOUT)
        self._retrying = Retrying(
            retry=retry_if_exception_type(_Busy),
            stop=stop_after_attempt(ATTEMPTS),
            wait=_wait,
            sleep=sleep,
            reraise=True,
        )

    def send(self, request: ExportTraceServiceRequest) -> Rejection | None:
        """Raises `Outage` or `Halt` if later batches would fail too."""
        body = gzip.compress(request.SerializeToString(), compresslevel=3)
        try:
            status, media_type, answer = self._retrying(self._post, body)
        except _Busy as busy:
            raise Outage(f"{self.name} {busy}, {ATTEMPTS} times") from None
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
        self._pool.clear()

    def _post(self, body: bytes) -> tuple[int, str, bytes]:
        try:
            with self._pool.request(
                "POST", self._url, body=body, headers=self._headers, redirect=False, preload_content=False
            ) as response:
                answer = response.read(_MAX_ANSWER_BYTES)
        except SSLError:
            raise Halt(f"TLS with {self.name} failed; SSL_CERT_FILE can name a private authority") from None
        except HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            raise _Busy(f"could not be reached ({cause})") from None
        if response.status in _TRY_AGAIN:
            busy = _Busy(f"answered HTTP {response.status}")
            with suppress(InvalidHeader, ValueError, OverflowError):
                busy.retry_after = urllib3.Retry().parse_retry_after(response.headers.get("retry-after", "0"))
            if busy.retry_after > _LONGEST_WAIT:
                raise Outage(f"{self.name} asks for a wait of {busy.retry_after:,.0f} seconds")
            raise busy
        return response.status, response.headers.get("content-type", ""), answer

    def _quoted(self, answer: bytes) -> str:
        """The readable part of an answer, which may be text, JSON or a protobuf Status."""
        text = answer.decode(errors="ignore")
        for secret in self._secrets:
            text = text.replace(secret, "[header]")
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:300]


def _wait(state: RetryCallState) -> float:
    busy = state.outcome.exception() if state.outcome else None
    return max(_backoff(state), busy.retry_after if isinstance(busy, _Busy) else 0)
