"""Each peer, pinned, in a Python environment of its own, which is kept for the next time."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.results import Unavailable

PINS = {
    "opentelemetry": ("opentelemetry-sdk==1.46.2", "opentelemetry-exporter-otlp-proto-http==1.46.1"),
    "mlflow": ("mlflow==3.18.2",),
    "phoenix": ("arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.3"),  # it does not start with a later SDK
    "faust": ("faust-streaming==0.15.3", "aiokafka[zstd,lz4,snappy]==0.14.0"),
    "langgraph": ("langgraph==1.3.6", "langgraph-checkpoint==4.4.2", "langgraph-checkpoint-sqlite==3.1.2"),
}


def install(peer: str, environments: Path) -> Path:
    """Gives the environment's Python. Bytecode is compiled now, so that no clock counts it."""
    folder = environments.absolute() / peer
    python, receipt, pins = folder / "bin" / "python", folder / "pins.txt", "\n".join(PINS[peer])
    if python.exists() and receipt.exists() and receipt.read_text() == pins:
        return python
    print(f"installing {', '.join(PINS[peer])} into {folder}", file=sys.stderr, flush=True)
    if uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
        create = [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder]
        fill = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    else:
        create, fill = [sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", "--quiet"]
    for command in (create, [*fill, *PINS[peer]]):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise Unavailable(f"{peer} could not be installed into {folder}; the installer's message is above")
    receipt.write_text(pins)
    return python
