"""The web app's files. They hold nothing of the record, so they need no token."""

import gzip
import hashlib
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aer.web.access import Access, needs
from aer.web.middleware import SECURITY_HEADERS

_STATIC = Path(__file__).with_name("static")
_PAGES = (
    *("/", "/runs", "/runs/{id}", "/alerts", "/reports/{name}", "/compare", "/review", "/rank", "/sql"),
    *("/experiments", "/experiments/leaderboard", "/experiments/gate", "/replays/{id}"),
)
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# plotly.js adds two style elements as it loads. Inline scripts and style attributes stay forbidden.
_PAGE_POLICY = f"{SECURITY_HEADERS['Content-Security-Policy']}; style-src-elem 'self' 'unsafe-inline'"


def page_routes() -> list[Route]:
    files = {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES}
    if (plotly := find_spec("plotly")) and plotly.origin:  # found without importing it, which is slow
        files["plotly.min.js"] = Path(plotly.origin).with_name("package_data") / "plotly.min.js"

    def page(request: Request) -> Response:
        response = _file(request, files["index.html"])
        response.headers["Content-Security-Policy"] = _PAGE_POLICY
        return response

    def static(request: Request) -> Response:
        if (path := files.get(request.path_params["name"])) is None:
            raise HTTPException(404, "the web app has no such file.")
        return _file(request, path)

    routes = [Route("/static/{name:path}", static), *(Route(path, page) for path in _PAGES)]
    return [needs(Access.NONE, route) for route in routes]


def _file(request: Request, path: Path) -> Response:
    """Serves a static file.

    A browser keeps it, and asks each time whether it has changed, so an upgrade never mixes old files with new.
    """
    packed, tag = _packed(path, path.stat().st_mtime_ns)
    headers = {"ETag": tag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(path.read_bytes(), headers=headers, media_type=_MEDIA_TYPES[path.suffix])
    return Response(packed, headers={**headers, "Content-Encoding": "gzip"}, media_type=_MEDIA_TYPES[path.suffix])


@lru_cache(maxsize=128)
def _packed(path: Path, _modified: int) -> tuple[bytes, str]:
    content = path.read_bytes()
    return gzip.compress(content, 5), f'W/"{hashlib.sha256(content).hexdigest()[:20]}"'
