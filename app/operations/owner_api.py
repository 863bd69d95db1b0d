"""How other commands on this machine reach the process that has the embedded store open.

It is private, and has a loopback port of its own. Its SQL can reach files, so a caller must show the token in
owner.json, which proves that it could read them anyway.
"""

import secrets
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from aer.config.settings import SettingsError
from aer.operations.dispatch import perform
from aer.runtime.pipeline import OpenStore
from aer.schemas.errors import BadInput, Halt, Outage
from aer.schemas.fields import explain
from aer.sinks.clickhouse.results import Result


class _Query(BaseModel):
    sql: str
    parameters: dict[str, Any] = {}


class _Operation(BaseModel):
    name: str
    arguments: dict[str, Any]


def build_owner_app(opened: OpenStore, token: str) -> Starlette:
    def query(body: bytes) -> Result:
        asked = _Query.model_validate_json(body)
        return opened.query(asked.sql, asked.parameters)

    def operate(body: bytes) -> Result:
        asked = _Operation.model_validate_json(body)
        return perform(opened, asked.name, asked.arguments)

    def route(path: str, answer: Callable[[bytes], Result]) -> Route:
        async def respond(request: Request) -> Response:
            given = request.headers.get("authorization", "")
            if not secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
                return JSONResponse({"error": "this route needs the token in owner.json"}, 401)
            try:
                result = await run_in_threadpool(answer, await request.body())
                types = getattr(result, "types", [])
                return JSONResponse({"columns": result.columns, "rows": result.rows, "types": types})
            except ValidationError as error:
                return JSONResponse({"error": explain(error)}, 400)
            except (BadInput, SettingsError) as error:
                return JSONResponse({"error": str(error)}, 400)
            except (Outage, Halt, OSError) as error:
                return JSONResponse({"error": str(error)}, 503)

        return Route(path, respond, methods=["POST"])

    return Starlette(routes=[route("/api/sql", query), route("/api/operations", operate)])
