"""Exports real runs to a local MLflow, and compares what its API returns with what aer holds.

    python -m benchmarks.otlp_peer [FOLDER]

MLflow is installed into FOLDER/mlflow, which is kept for the next time. It listens on loopback with telemetry off.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import aer
from benchmarks.peers.environments import install
from benchmarks.peers.processes import AER, output_of
from benchmarks.peers.servers import MLFLOW_OFFLINE, mlflow_server
from benchmarks.peers.workload import CACHE
from tests.data import data_dir

SAMPLES = (
    "atif-harbor",
    "swe-agent",
    "anthropic-messages",
    "tau2-bench/gpt-4.1_airline_default_gpt-4.1_1trials.json.gz",
)
READ_BACK = """
import json, sys, mlflow
client = mlflow.MlflowClient(sys.argv[1])
traces = {trace_id: client.get_trace(f"tr-{trace_id}", display=False) for trace_id in sys.argv[2:]}
print(json.dumps({
    trace_id: {
        "state": str(trace.info.state),
        "usage": trace.info.token_usage or {},
        "spans": [[span.span_type, span.get_attribute("aer.step.intent") is not None] for span in trace.data.spans],
    }
    for trace_id, trace in traces.items()
}))
"""


def record_a_family(home: Path) -> None:
    """Records a simulated run with a child and nested spans, which the public runs lack."""
    aer.configure(home=home, kafka="", clickhouse="", strict=True)
    with aer.start_investigation("INC-7", agent="lead", model="m1") as run:
        nested = {"span_id": "1", "name": "m1", "type": "model", "tokens": {"input": 100}}
        run.log_step("Delegate", tokens={"input": 100}, spans=[nested])
        with run.child("helper") as child:
            child.log_step("Look", tool_calls=[{"tool": "df", "output": "full"}], tokens={"input": 200})
        run.record_verdict("Disk full", confidence=0.9)
    aer.flush()


def main() -> None:
    python = install("mlflow", Path(sys.argv[1]) if sys.argv[1:] else CACHE)
    with tempfile.TemporaryDirectory() as scratch, mlflow_server(python, Path(scratch)) as (_, url, _):

        def command(*arguments: object) -> Any:
            return output_of(*AER, *arguments, "--format", "json", folder=Path(scratch), AER_HOME=f"{scratch}/aer")

        record_a_family(Path(scratch, "aer"))
        command("import", *(data_dir() / name for name in SAMPLES))
        for _ in range(2):  # the second must add nothing
            exported = command("export", "--otlp", url, "--header", "x-mlflow-experiment-id=0")
        runs = {run["run_id"]: run for run in command("sql", "SELECT * FROM runs")}
        intents = Counter(row["run_id"] for row in command("sql", "SELECT run_id FROM steps WHERE intent IS NOT NULL"))
        ours: dict[str, Counter[str]] = {row["trace_id"]: Counter(finished=1) for row in exported}
        for row in exported:
            run = runs[row["run_id"]]
            ours[row["trace_id"]].update(
                runs=1,
                spans=row["spans"],
                steps=run["step_count"],
                tool_calls=run["tool_call_count"],
                intents=intents[row["run_id"]],
                tokens_input=run["tokens_input"] or 0,
                tokens_output=run["tokens_output"] or 0,
            )
        traces = output_of(python, "-c", READ_BACK, url, *ours, folder=Path(scratch), **MLFLOW_OFFLINE)
    theirs = {trace_id: counts_in(trace) for trace_id, trace in traces.items()}
    totals = [sum(side.values(), Counter()) for side in (ours, theirs)]
    print(f"{'':14}{'aer':>12}{'MLflow':>12}")
    for name in totals[0]:
        print(f"{name:14}{totals[0][name]:12,}{totals[1][name]:12,}")
    different = [trace_id for trace_id in ours if ours[trace_id] != theirs[trace_id]]
    print(f"{len(different)} of {len(ours)} traces differ", *different[:5])
    sys.exit(bool(different))


def counts_in(trace: dict[str, Any]) -> Counter[str]:
    types = Counter(kind for kind, _ in trace["spans"])
    return Counter(
        finished=int("IN_PROGRESS" not in trace["state"]),
        runs=types["AGENT"],
        spans=types.total(),
        steps=types["LLM"] + types["CHAT_MODEL"],
        tool_calls=types["TOOL"],
        intents=sum(has_intent for _, has_intent in trace["spans"]),
        tokens_input=trace["usage"].get("input_tokens", 0),
        tokens_output=trace["usage"].get("output_tokens", 0),
    )


if __name__ == "__main__":
    main()
