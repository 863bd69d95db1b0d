"""From the SDK call that completes a loop to its webhook, under a steady load, through a real Kafka broker.

    python -m benchmarks.alert_latency

The load is tau-bench's real steps, recorded through the SDK by many runs at once. A worker, the sink,
the embedded store and the broker all run on this machine.
"""

import argparse
import gc
import itertools
import os
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import aer
from aer.producers.importers import ImportedRun, ImportOptions, read_runs
from aer.schemas.events import Step
from tests.commands import Services, drained, eventually, sql
from tests.data import data_dir
from tests.services.kafka import kafka_cluster
from tests.sinks.webhooks.receiver import Receiver

_OPEN_RUNS = 200
_BURST_SECONDS = 0.02  # waking for each event takes CPU from the pipeline, which shares this machine
_WARM_UP_SECONDS = 10
_RECORDED = {"intent", "tool_calls", "user_message", "agent_message"}
_REPEATED_CALL = [{"tool": "get_flight_status", "input": {"flight": "HAT030"}, "output": "delayed"}]


def real_runs() -> list[list[dict[str, Any]]]:
    runs = (run for run in read_runs([data_dir() / "tau-bench"], ImportOptions()) if isinstance(run, ImportedRun))
    steps = ([event.payload for event, _ in run.events if isinstance(event.payload, Step)] for run in runs)
    return [[step.model_dump(include=_RECORDED, exclude_none=True) for step in run] for run in steps]


def agent(scripts: Iterator[list[dict[str, Any]]], loop_every: int, looped_at: dict[str, float]) -> Iterator[None]:
    """Records one event each time it is advanced."""
    for script in scripts:
        run = aer.start_investigation(agent="airline", model="replayed")
        yield
        for step in script:
            run.log_step(**step)
            yield
        if int(run.run_id[-6:], 36) % loop_every == 0:
            for repeat in range(3):
                if repeat == 2:
                    looped_at[run.run_id] = time.time()
                run.log_step(tool_calls=_REPEATED_CALL)
                yield
        run.close()
        yield


def offer_load(rate: int, seconds: float, agents: list[Iterator[None]]) -> tuple[int, float]:
    """Records events on a fixed schedule, so that a slow pipeline cannot slow the load.

    Returns their number and the time taken.
    """
    began, events = time.monotonic(), int(rate * seconds)
    for number, one in zip(range(events), itertools.cycle(agents)):
        if (early := began + number / rate - time.monotonic()) > _BURST_SECONDS:
            time.sleep(early)
        next(one)
    return events, time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rate", type=int, default=1_000, help="events a second")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--embedded", action="store_true", help="use no Kafka")
    options = parser.parse_args()
    scripts, looped_at = itertools.cycle(real_runs()), dict[str, float]()

    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        receiver = running.enter_context(Receiver())
        (folder / "aer.toml").write_text(f'[[routes]]\nurl = "{receiver.url}"\nrules = ["tool_loop"]\ncooldown = 0\n')
        os.environ.update(AER_HOME=str(folder), AER_CONFIG=str(folder / "aer.toml"), AER_KAFKA="", AER_CLICKHOUSE="")
        if not options.embedded:
            kafka = running.enter_context(kafka_cluster())
            if not kafka.real:
                raise SystemExit("This benchmark needs a real broker; see docs/contributing.md.")
            os.environ.update(AER_KAFKA=kafka.bootstrap, AER_TOPIC_PREFIX=f"benchmark-{uuid.uuid4().hex[:8]}")
        services = running.enter_context(Services(folder, show_logs=False))
        services.serve()
        if not options.embedded:
            services.start("process").wait_for("processing")

        gc.freeze()  # so that collecting the loaded data does not hold up the receiver, which is in this process
        agents = [agent(scripts, 4, looped_at) for _ in range(_OPEN_RUNS)]
        warm_up, _ = offer_load(options.rate, _WARM_UP_SECONDS, agents)
        measured_from = time.time()
        events, took = offer_load(options.rate, options.seconds, agents)
        receiver.wait_for(len(looped_at), timeout=120)
        eventually(drained)
        ((stored,),) = sql("SELECT count() FROM events")

    paged_at = {request.json["data"]["alerts"][0]["run_id"]: request.arrived_at for request in receiver.requests[::-1]}
    if paged_at.keys() != looped_at.keys() or stored != warm_up + events:
        raise SystemExit(
            f"Incomplete: {len(paged_at)} of {len(looped_at)} alerts, {stored} of {warm_up + events} events"
        )
    delays = [(paged_at[run_id] - at) * 1_000 for run_id, at in looped_at.items() if at >= measured_from]
    cuts = statistics.quantiles(delays, n=100)
    print(f"{events / took:,.0f} events/s for {took:.0f} s on {os.cpu_count()} cores; every event stored")
    print(f"{len(delays):,} alerts: p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, most {max(delays):.0f} ms")


if __name__ == "__main__":
    main()
