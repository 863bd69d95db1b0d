"""The SQL that a report ran, in a form that an analyst can paste."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

from aer.sinks.clickhouse.results import Reader, Result

_PARAMETER = re.compile(r"\{(\w+):([^{}]+)\}")
_TUNING = re.compile(r"\nSETTINGS .*\Z")  # it changes no result, and SQL over HTTP may not have it
_ESCAPES = {ord("\\"): "\\\\", ord("'"): "\\'"} | {code: f"\\x{code:02x}" for code in (*range(32), 127)}


class QueryLog:
    """A reader that notes each query, with its parameters written in. The store is still given them apart."""

    def __init__(self, store: Reader) -> None:
        self._store = store
        self.queries: list[str] = []

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Result:
        given = parameters or {}

        def written(found: re.Match[str]) -> str:
            if found[1] not in given:
                return found[0]
            value = _literal(given[found[1]])
            return value if found[2] == "String" else f"CAST({value} AS {found[2]})"

        self.queries.append(_PARAMETER.sub(written, _TUNING.sub("", textwrap.dedent(sql).strip())))
        return self._store.query(sql, parameters)


def _literal(value: object) -> str:
    if isinstance(value, str):
        return f"'{value.translate(_ESCAPES)}'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return "NULL" if value is None else str(value).lower()
