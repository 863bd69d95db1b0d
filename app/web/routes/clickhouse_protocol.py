"""ClickHouse's HTTP query protocol at /, read-only, so that its own clients can ask the views."""

import re
from collections.abc import Awaitable, Callable, Iterator
from email.message import Message
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from aer.sinks.sql_guard.guard import MEDIA_TYPES, Answer, Guard
from aer.sinks.sql_guard.syntax_tree import refusal
from aer.web.bodies import read_body

Ask = Callable[[Callable[[], Answer]], Awaitable[Answer]]

# Clients send these unasked. None changes what a query means.
_IGNORED = {
    *("user", "query_id", "quota_key", "session_id", "session_timeout", "session_check", "buffer_size"),
    *("wait_end_of_query", "client_protocol_version", "enable_http_compression", "send_progress_in_http_headers"),
    *("http_headers_progress_interval_ms", "cancel_http_readonly_queries_on_client_close", "readonly"),
}
_UNDERSTOOD = {"query", "database", "default_format"}


class _Escaped:
    """A parameter as the protocol carries it. It is not a str, which the store's client would escape again."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


class ClickHouseRoute(Route):
    """Takes POST /, and GET / with a query. Any other GET / is left to the routes after it."""

    def __init__(self, guard: Guard, ask: Ask) -> None:
        super().__init__("/", self._answer, methods=["GET", "POST"])
        self._guard = guard
        self._ask = ask

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope.get("method") in ("GET", "HEAD") and b"&query=" not in b"&" + scope["query_string"]:
            return Match.NONE, {}
        return super().matches(scope)

    async def _answer(self, request: Request) -> Response:
        sql, fields = await _read(request)
        self._check_options(fields)
        if (database := fields.get("database") or request.headers.get("x-clickhouse-database", "aer")) != "aer":
            raise refusal(f"the only database here is aer, not {database}")
        parameters = {name[6:]: _Escaped(value) for name, value in fields.items() if name.startswith("param_")}
        fmt = fields.get("default_format") or request.headers.get("x-clickhouse-format", "TabSeparated")
        answer = await self._ask(lambda: self._guard.read(sql, parameters, fmt))
        headers = {"X-ClickHouse-Format": answer.format, "X-ClickHouse-Timezone": "UTC", "X-ClickHouse-Summary": "{}"}
        return Response(answer.body, headers=headers, media_type=MEDIA_TYPES[answer.format])

    def _check_options(self, fields: dict[str, str]) -> None:
        """Refuses any setting that the URL would change. To ignore it would mislead a caller who relies on it."""
        fixed = self._guard.session()
        for name, value in fields.items():
            if name == "password":
                raise refusal("a password in the URL would end up in logs. Send it in a header")
            known = name in _IGNORED or name in _UNDERSTOOD or name.startswith("param_")
            if not known and (name not in fixed or value != str(fixed[name])):
                raise refusal(f"the setting {name} cannot be changed over HTTP. Leave it out")


async def _read(request: Request) -> tuple[str, dict[str, str]]:
    """The query, which may begin in the URL and go on in the body, and the other fields."""
    body = await read_body(request)
    content = Message()
    content["Content-Type"] = request.headers.get("content-type", "")
    try:
        fields = dict(parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict"))
        if content.get_content_type() == "multipart/form-data":
            fields, body = fields | dict(_form(body, content.get_boundary(""))), b""
        return "\n".join(part for part in (fields.get("query"), body.decode()) if part), fields
    except UnicodeDecodeError:
        advice = "This server is read-only, and takes no rows; in a string, write other bytes as \\xFF."
        raise HTTPException(400, f"the query is not UTF-8 text. {advice}") from None


def _form(body: bytes, boundary: str) -> Iterator[tuple[str, str]]:
    """Reads a multipart form, which clickhouse-connect sends when the parameters are too long for a URL."""
    *parts, end = (b"\r\n" + body).split(f"\r\n--{boundary}".encode())
    if not boundary or not end.startswith(b"--"):
        raise HTTPException(400, "the form does not end with its boundary.")
    for part in parts[1:]:
        head, _, value = part.partition(b"\r\n\r\n")
        if b"filename=" in head or not (name := re.search(rb'; *name="([^"]*)"', head)):
            raise refusal("a form may hold only the query and its parameters, and no external data")
        yield name[1].decode(), value.decode()
