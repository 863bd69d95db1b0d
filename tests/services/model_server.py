"""A scripted model behind a real HTTP server on loopback, in OpenAI's dialect or Anthropic's."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest import mock


class Raw(NamedTuple):
    """A response exactly as it is to be sent."""

    body: object = b""
    status: int = 200
    headers: dict | None = None


def calls(*asked, text=None):
    """An assistant message that calls tools, from (name, arguments) pairs."""
    functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in asked]
    made = [{"id": f"call_{n}", "type": "function", "function": f} for n, f in enumerate(functions, 1)]
    return {"role": "assistant", "content": text, "tool_calls": made}


class ModelServer:
    """`respond(request_body)` gives text, an assistant message or a `Raw`. A reply uses 100 and 10 tokens.

    Inside its `with` block, OPENAI_BASE_URL points at it. `requests` has each body, `seen` each (path, headers).
    """

    def __init__(self, respond):
        self.respond, self.requests, self.seen = respond, [], []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                outer.requests.append(request)
                outer.seen.append((self.path, dict(self.headers)))
                body, status, headers = _response(outer.respond(request))
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                try:
                    self.send_response(status)
                    for name, value in {"content-length": len(body), **(headers or {})}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(body)
                except OSError:  # the client gave up
                    self.close_connection = True

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.block_on_close = False
        address = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{address}/v1"
        self._environment = mock.patch.dict(os.environ, OPENAI_BASE_URL=self.url, OPENAI_API_KEY="scripted-key")

    def __enter__(self):
        self._environment.start()
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):  # so that a recorded Claude is asked here too
            os.environ.pop(name, None)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._environment.stop()


def _response(reply):
    if isinstance(reply, Raw):
        return reply
    message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
    return Raw(
        {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    )
