"""Asks models over HTTP, with retries, and one pace for all threads. No message quotes a key or a URL's query."""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.request import getproxies, proxy_bypass

import urllib3
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)
from urllib3.exceptions import HTTPError, InvalidHeader, LocationValueError, ReadTimeoutError, SSLError

from aer.evaluation.models.chat import ModelError, ModelUnusable, Reply, Request
from aer.evaluation.models.providers import Endpoint, endpoint_of
from aer.evaluation.models.replies import reply_of
from aer.evaluation.models.tool_names import ToolNames
from aer.producers.importers.chats.replies import read_reply
from aer.producers.sdk.run_writer import milliseconds_since

Price = tuple[float, float]
"""US dollars for a million input tokens, and for a million output tokens."""

_MAX_REPLY_BYTES = 32 * 2**20
_LONGEST_WAIT = 300
_CHARS_A_TOKEN = 3  # errs towards more tokens, for a server that does not count them
_backoff = wait_exponential(multiplier=0.5, max=30) + wait_random(0, 0.5)


class _Busy(ModelError):
    retry_after = 0.0
    unreachable = False


class Client:
    """An `Ask`. `rate` is the most requests a minute. When one thread is told to wait, all of them do.

    `unconfigured` says that a model was wanted whose key or address is missing or ill-formed.
    """

    def __init__(
        self,
        timeout: float = 120.0,
        retries: int = 5,
        prices: Mapping[str, Price] | None = None,
        rate: float | None = None,
        *,
        sleep: Callable[[float], Any] | None = None,
    ) -> None:
        self._timeout, self._retries, self._prices = timeout, retries, dict(prices or {})
        self._interval = 60 / rate if rate else 0.0
        self._closed = threading.Event()
        self._sleep: Callable[[float], Any] = sleep or self._closed.wait
        self._lock = threading.Lock()
        self._next_at = 0.0
        self._answered: set[str] = set()
        self._pools: dict[str | None, urllib3.PoolManager] = {}
        self.unconfigured = False

    def price(self, model: str) -> Price | None:
        return self._prices.get(model) or self._prices.get(model.partition(":")[2]) or self._prices.get("*")

    def close(self) -> None:
        """Threads that are waiting to ask give up."""
        self._closed.set()
        for pool in list(self._pools.values()):
            pool.clear()

    def endpoint(self, model: str) -> Endpoint:
        """Raises `ModelUnusable` if the environment gives none. Nothing is sent."""
        try:
            _name(endpoint := endpoint_of(model, os.environ))
        except ModelUnusable:
            self.unconfigured = True
            raise
        return endpoint

    def __call__(self, request: Request, /) -> Reply:
        endpoint, names = self.endpoint(request.model), ToolNames(request)
        try:
            body = json.dumps(endpoint.body(names.applied(request)), allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise ModelError(f"the request is not JSON: {error}") from None
        retrying = Retrying(
            retry=retry_if_exception_type(_Busy),
            stop=stop_after_attempt(self._retries + 1),
            wait=_wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            reply = names.restored(retrying(self._post, endpoint, body))
        except _Busy as busy:
            said = f"{busy} ({self._retries + 1} tries)" if self._retries else str(busy)
            if busy.unreachable and endpoint.url not in self._answered:
                raise ModelUnusable(f"{said}; check {endpoint.provider.variables}_BASE_URL") from None
            raise ModelError(said) from None
        if (price := self.price(request.model)) is None:
            return reply
        written = len(reply.text or "") + sum(len(call.arguments) for call in reply.calls)
        tokens = reply.tokens
        counts = (tokens.input, tokens.output) if tokens else (len(body) / _CHARS_A_TOKEN, written / _CHARS_A_TOKEN)
        return reply._replace(cost=(counts[0] * price[0] + counts[1] * price[1]) / 1e6)

    def _post(self, endpoint: Endpoint, body: bytes) -> Reply:
        self._await_turn()
        began, name = time.perf_counter(), _name(endpoint)
        try:
            with self._pool(endpoint).request(
                "POST", endpoint.url, body=body, headers=endpoint.headers(), redirect=False, preload_content=False
            ) as response:
                answer = self._read(response, began, name)
        except SSLError:
            raise ModelUnusable(f"TLS with {name} failed; SSL_CERT_FILE can name a private authority") from None
        except ReadTimeoutError:
            raise self._late(name) from None
        except HTTPError as error:
            busy = _Busy(f"{name} could not be reached ({getattr(error.__cause__, 'strerror', None) or 'no answer'})")
            busy.unreachable = isinstance(error, urllib3.exceptions.ConnectTimeoutError | urllib3.exceptions.ProxyError)
            raise busy from None
        self._answered.add(endpoint.url)
        text = answer.decode(errors="replace")
        if not 200 <= response.status < 300:
            raise self._refusal(endpoint, response, text.replace(endpoint.key, "[key]") if endpoint.key[7:] else text)
        return reply_of(text)._replace(duration_ms=milliseconds_since(began))

    def _read(self, response: urllib3.BaseHTTPResponse, began: float, name: str) -> bytes:
        """A socket's timeout is for each read, which a server that trickles would never reach."""
        answer = bytearray()
        while part := response.read1(2**16):
            answer += part
            if len(answer) > _MAX_REPLY_BYTES:
                raise ModelError(f"the reply from {name} is over {_MAX_REPLY_BYTES // 2**20} MiB")
            if time.perf_counter() - began > self._timeout:
                raise self._late(name)
        return bytes(answer)

    def _late(self, name: str) -> ModelError:
        return _Busy(f"{name} did not answer within {self._timeout:g} s")

    def _refusal(self, endpoint: Endpoint, response: urllib3.BaseHTTPResponse, text: str) -> ModelError:
        status, variables = response.status, endpoint.provider.variables
        why = read_reply({"status": max(status, 400), "body": text}).error or ""
        said = f"{_name(endpoint)} answered HTTP {status}: {' '.join(why.partition(': ')[2].split())[:300]}".rstrip(
            ": "
        )
        if status in (401, 403):
            return ModelUnusable(f"{said}; check {variables}_API_KEY")
        if status in (404, 405) or status < 400:
            return ModelUnusable(f"{said}; check the model's name ({endpoint.model}) and {variables}_BASE_URL")
        if status == 402 or "insufficient_quota" in text:
            return ModelUnusable(said)
        if status not in (408, 409, 429) and status < 500:
            return ModelError(said)
        busy = _Busy(said)
        with suppress(InvalidHeader, ValueError, OverflowError):
            asked = response.headers.get("retry-after", "0")
            busy.retry_after = float(asked) if "." in asked else urllib3.Retry().parse_retry_after(asked)
        if busy.retry_after > _LONGEST_WAIT:
            return ModelUnusable(f"{said}; it asks for a wait of {busy.retry_after:,.0f} s, so try again later")
        with self._lock:
            self._next_at = max(self._next_at, time.monotonic() + busy.retry_after)
        return busy

    def _await_turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_at)
            self._next_at = turn + self._interval
        if turn > now:
            self._sleep(turn - now)
        if self._closed.is_set():
            raise ModelError("stopped before the model was asked")

    def _pool(self, endpoint: Endpoint) -> urllib3.PoolManager:
        url = urllib3.util.parse_url(endpoint.url)
        is_local = url.host in ("localhost", "127.0.0.1", "[::1]") or proxy_bypass(url.host or "")
        proxy = None if is_local else getproxies().get(url.scheme or "")
        with self._lock:
            if proxy not in self._pools:
                timeout = urllib3.Timeout(connect=min(10, self._timeout), read=self._timeout)
                self._pools[proxy] = (
                    urllib3.ProxyManager(proxy, retries=False, timeout=timeout, maxsize=64)
                    if proxy
                    else urllib3.PoolManager(retries=False, timeout=timeout, maxsize=64)
                )
            return self._pools[proxy]


def _name(endpoint: Endpoint) -> str:
    with suppress(LocationValueError):
        url = urllib3.util.parse_url(endpoint.url)
        if url.scheme in ("http", "https") and url.host:
            return f"{url.scheme}://{url.netloc}"
    raise ModelUnusable(f"{endpoint.provider.variables}_BASE_URL must be like http://localhost:8000/v1")


def _wait(state: RetryCallState) -> float:
    busy = state.outcome.exception() if state.outcome else None
    return 0.0 if isinstance(busy, _Busy) and busy.retry_after > 0 else _backoff(state)  # its turn does the waiting
