"""aer, MLflow and Phoenix as OTLP servers: each on a fresh folder and a loopback port, with telemetry off."""

import json
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import urllib3

from benchmarks.peers.processes import AER, PATIENCE_SECONDS, Running, answers, free_port
from benchmarks.peers.results import Failed

BATCH = 2_048  # spans a request. MLflow is quicker with this than with the exporters' 512; Phoenix queues them singly
MLFLOW_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it fetches model prices
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
_PHOENIX_OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_MAX_SPANS_QUEUE_SIZE": 10**6,
}
_HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}


class Server(NamedTuple):
    """A running server.

    `started_in` is the seconds from its launch until it answered a question about its stored data.
    """

    running: Running
    url: str
    started_in: float

    def send(self, bodies: Sequence[bytes]) -> None:
        """One request at a time, as an exporter does."""
        patience = urllib3.Retry(100, allowed_methods=None, status_forcelist=(429, 503), backoff_factor=0.01)
        for body in bodies:
            answer = urllib3.request(
                "POST", f"{self.url}/v1/traces", body=body, headers=_HEADERS, timeout=PATIENCE_SECONDS, retries=patience
            )
            if answer.status != 200:
                raise Failed(f"{self.url} answered {answer.status} to spans: {answer.data[:300]!r}")

    def query(self, sql: str) -> list[list[Any]]:
        """Runs SQL on an aer server."""
        answer = urllib3.request("POST", f"{self.url}/api/v1/query", json={"sql": sql}, timeout=PATIENCE_SECONDS)
        if answer.status != 200:
            raise Failed(f"aer answered {answer.status} to a query: {answer.data[:300]!r}")
        return json.loads(answer.data)["rows"]


@contextmanager
def _serving(running: Running, port: int, question: str) -> Iterator[Server]:
    with running:
        url = f"http://127.0.0.1:{port}"
        running.wait_until(lambda: answers(url + question), "a server to start", every=0.02)
        yield Server(running, url, time.monotonic() - running.launched_at)


def aer_server(folder: Path):
    port = free_port()
    running = Running(*AER, "serve", "--port", port, folder=folder, AER_HOME=folder / "home")
    return _serving(running, port, "/api/v1/runs")


def mlflow_server(python: Path, folder: Path):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db".split()
    running = Running(python, "-m", "mlflow", "server", *options, folder=folder, **MLFLOW_OFFLINE)
    return _serving(running, port, "/api/2.0/mlflow/experiments/get?experiment_id=0")


def phoenix_server(python: Path, folder: Path):
    """Starts Phoenix.

    Its gRPC port listens on every interface, so it is started only where there is none but loopback.
    """
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise Failed("Phoenix must be started in a network namespace of its own")
    port = free_port()
    place = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": port, "PHOENIX_WORKING_DIR": folder}
    running = Running(python.with_name("phoenix"), "serve", folder=folder, **place, **_PHOENIX_OFFLINE)
    return _serving(running, port, "/v1/projects")
