"""Saving a query's answer to a file, as ClickHouse writes it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aer.sinks.clickhouse.engine_folder import require_room
from aer.sinks.clickhouse.results import QueryError
from aer.sinks.clickhouse.store import Store

_SYNTAX_ERROR = 62
_SESSION = {
    "max_threads": 2,  # each holds blocks of the result
    "max_block_size": 8_192,
    "output_format_parquet_row_group_size_bytes": 64 * 2**20,
    "output_format_parquet_string_as_string": 1,
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
    "readonly": 2,
}


def save_result(store: Store, sql: str, parameters: Mapping[str, Any], fmt: str, path: Path, *, embedded: bool) -> None:
    """Saves a query's answer to a file.

    The embedded engine writes the file as it goes. A server's answer is held in memory.
    """
    sql = sql.strip().rstrip("; \t\r\n")
    if re.search(r"\bFORMAT\s+(CSV|TSV|Tab|JSON|Parquet|Arrow|Pretty)\w*$", sql, re.IGNORECASE):
        raise QueryError("leave out the FORMAT clause; the file's name chooses the format")
    if not embedded:
        path.write_bytes(store.read_exactly(f"{sql}\nFORMAT {fmt}", parameters, _SESSION))
        return
    quoted = "".join(f"\\x{byte:02x}" for byte in os.fsencode(path))
    try:
        elsewhere = store.read_exactly(f"{sql}\nINTO OUTFILE '{quoted}' TRUNCATE FORMAT {fmt}", parameters, _SESSION)
    except QueryError as error:
        if error.code == _SYNTAX_ERROR:  # for the same error without the clause that was added here
            store.query(sql, parameters)
        raise
    require_room(path, 2**16)  # the engine says nothing when the disk has cut the file short
    if elsewhere or not path.exists():
        raise QueryError("send one SELECT statement")
