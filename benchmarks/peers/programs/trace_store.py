"""Starts MLflow or Phoenix, and sends it each lot of runs: `NAME PYTHON LOTS`. Prints the seconds that each took.

Every lot is sent twice under different ids: as one span a step, and with tool spans. This runs in aer's environment, as
a process of its own so that it can share Phoenix's network namespace.
"""

import json
import signal
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.peers.completeness import check_content, check_count, sample_of
from benchmarks.peers.servers import BATCH, Server, mlflow_server, phoenix_server
from benchmarks.peers.workload import Run, otlp_bodies, span_id, spans

_STORES = {"mlflow": (mlflow_server, "content"), "phoenix": (phoenix_server, "attributes")}


def _ask(name: str, sql: str, *parameters: object) -> list[Any]:
    with closing(sqlite3.connect(f"file:{name}.db?mode=ro", uri=True, timeout=60)) as database:
        return database.execute(sql, parameters).fetchall()


def _ingest(name: str, server: Server, runs: Sequence[Run], flat: bool) -> float:
    def stored() -> int:
        return _ask(name, "SELECT count(*) FROM spans")[0][0]

    sizes = {run["id"]: len(list(spans(run, flat=flat))) for run in runs}
    bodies, expected = otlp_bodies(runs, batch=BATCH, flat=flat), stored() + sum(sizes.values())
    began = time.monotonic()
    server.send(bodies)
    server.running.wait_until(lambda: stored() >= expected, f"{name} to store {expected:,} spans")
    seconds = time.monotonic() - began
    check_count(name, "spans", stored(), expected)
    content = f"SELECT {_STORES[name][1]} FROM spans WHERE span_id IN (SELECT value FROM json_each(?))"
    ids = {run["id"]: [span_id(run, position) for position in range(sizes[run["id"]])] for run in sample_of(runs)}
    check_content(name, runs, {run_id: _ask(name, content, json.dumps(ids[run_id])) for run_id in ids})
    return seconds


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is ended too
    name, python, path = sys.argv[1:]
    seconds: dict[str, list[float]] = {"flat": [], "nested": []}
    with _STORES[name][0](Path(python), Path.cwd()) as server:
        for runs in json.loads(Path(path).read_text()):
            seconds["flat"].append(_ingest(name, server, [{**run, "id": run["id"][::-1]} for run in runs], True))
            seconds["nested"].append(_ingest(name, server, runs, False))
    print(json.dumps({"started_in": server.started_in, **seconds}))
