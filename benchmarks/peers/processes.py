"""Starting, watching and ending the programs that are measured. CPU and memory are read from Linux's /proc."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

import urllib3

from benchmarks.peers.results import Failed

ROOT = Path(__file__).parents[2]
AER = (sys.executable, "-m", "aer")
PATIENCE_SECONDS = 600


def environment(**variables: object) -> dict[str, str]:
    """A program's environment, without the caller's settings, which could send a benchmark's data to a real service."""
    theirs = ("AER_", "OTEL_", "MLFLOW_", "PHOENIX_", "LANGSMITH_", "LANGCHAIN_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs) or "_TEST_" in name}
    return kept | {name: str(value) for name, value in variables.items()}


def program(name: str, python: object = sys.executable) -> tuple[object, ...]:
    """The command for a module of `programs`. It needs PYTHONPATH=ROOT."""
    return python, "-m", f"benchmarks.peers.programs.{name}"


def output_of(*command: object, folder: Path, **variables: object) -> Any:
    """Runs a command to its end in `folder`, and parses the JSON that it prints."""
    arguments, chosen = list(map(str, command)), environment(PYTHONPATH=ROOT, **variables)
    with subprocess.Popen(arguments, cwd=folder, env=chosen, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            output, errors = process.communicate()
        finally:
            process.terminate()  # not kill(), as subprocess.run would: it may have a server of its own to end
    if process.returncode:
        raise Failed(f"{' '.join(arguments):.200} ended with status {process.returncode}:\n{errors[-3_000:]}")
    return json.loads(output)


class Running:
    """A long-running command, in a process group of its own, which is killed when its `with` block ends."""

    def __init__(self, *command: object, folder: Path, **variables: object) -> None:
        self._log = folder / f"{time.monotonic_ns()}.log"
        self.launched_at = time.monotonic()
        with self._log.open("w") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_until(self, condition: Callable[[], object], what: str, every: float = 0.05) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise Failed(f"gave up waiting for {what}. The log ends:\n{self.log[-3_000:]}")
            time.sleep(every)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def cpu_seconds(self) -> float:
        """The CPU time of all its threads, and of its living children."""
        stats = {path.parent.name: _text(path).rpartition(")")[2].split() for path in Path("/proc").glob("[0-9]*/stat")}
        ours = (fields for pid, fields in stats.items() if str(self.process.pid) in (pid, *fields[1:2]))
        return sum(int(ticks) for fields in ours for ticks in fields[11:13]) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # the thread or process has ended
        return ""


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def answers(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False, timeout=30).status == 200
    except urllib3.exceptions.HTTPError:
        return False
