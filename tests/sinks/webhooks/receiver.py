"""A webhook receiver on loopback, which records requests and answers from a script."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass(frozen=True)
class Request:
    """Header names are in lower case. arrived_at is time.time() once the body has been read."""

    path: str
    headers: dict[str, str]
    body: bytes
    arrived_at: float

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Answer:
    """With `after`, the answer is held back until that event is set or the receiver closes."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b"ok"
    after: threading.Event | None = None


class Receiver:
    """`Receiver(503, Answer(429, {"Retry-After": "5"}))` gives those answers in turn, and 200 from then on."""

    def __init__(self, *script: int | Answer, port: int = 0) -> None:
        self.requests: list[Request] = []
        self.script = deque(script)
        self._arrived = threading.Condition()
        self._held: list[threading.Event] = []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                answer = receiver._record(Request(self.path, headers, body, time.time()))
                if answer.after is not None:
                    answer.after.wait()
                self.send_response(answer.status)
                for name, value in {"Content-Length": str(len(answer.body)), **answer.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.body)

            def handle(self) -> None:
                with suppress(ConnectionError):  # a sender may hang up, or be killed
                    super().handle()

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hook"
        self._thread = threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for event in self._held:
            event.set()
        self.server.shutdown()
        self.server.server_close()
        self._thread.join()

    def wait_for(self, count: int, timeout: float = 10) -> list[Request]:
        """All the requests so far, once there are at least `count`."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: len(self.requests) >= count, timeout):
                raise AssertionError(f"{len(self.requests)} of {count} requests arrived within {timeout} s")
            return list(self.requests)

    def _record(self, request: Request) -> Answer:
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            scripted = self.script.popleft() if self.script else 200
            answer = Answer(scripted) if isinstance(scripted, int) else scripted
            if answer.after is not None:
                self._held.append(answer.after)
            return answer
