"""Steps a second until they can be queried, and the time to start, beside MLflow and Phoenix on their default SQLite.

embedded  From a full spool until `SELECT count() FROM steps` counts every step, with the store already open and the
          default rules on. The peers take the same steps by their bulk path, OTLP, as one span a step, which is the
          fewest that can hold the content.
otlp      The same protobuf requests to all three, with a span for each model call and tool call. aer's clock stops when
          its query API counts every step and every finished run. Its metrics take a trace in 10 seconds later.
start     From launching the server on a fresh folder until its API answers a question that reads its store.
          They take turns. aer's median of three is set beside the quicker of Phoenix's two.

Requests hold up to 2,048 spans and are encoded before the clock, which runs from the first one sent. A peer's clock
stops when its database holds every span, as seen from outside, which spares it the cost of answering. A warm-up comes
first, and the median of several lots stands. The peers are slow, so their lots are the first part of aer's, and their
databases stay smaller.
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.peers.completeness import check_views
from benchmarks.peers.harness import WARM_UP_STEPS, Harness
from benchmarks.peers.processes import output_of, program
from benchmarks.peers.results import Measure, Unavailable
from benchmarks.peers.servers import BATCH, Server, aer_server
from benchmarks.peers.workload import Run, otlp_bodies, real_runs, spans, step_count

_STEPS = {"embedded": 16_000, "otlp": 6_000, "MLflow": 1_000, "Phoenix": 300}
_ISOLATED = ("unshare", "--user", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_QUERYABLE = "SELECT (SELECT count() FROM steps), (SELECT count() FROM runs WHERE status = 'completed')"


def embedded(harness: Harness) -> Iterator[Measure]:
    lots = _lots(harness, "embedded")
    (_, *timings), alerts = spool_and_ask(harness, lots)
    steps = step_count(lots[-1])
    ingest, cpu = (statistics.median(each[part] for each in timings) for part in ("ingest", "cpu"))
    whole = statistics.median(each["recording"] + each["ingest"] for each in timings)
    peers = _peers_by_speed(harness, "flat")
    yield Measure("from the spool until queryable", steps / ingest, "steps/s", *peers[0], at_least=20)
    yield from (Measure("the same", steps / ingest, "steps/s", *peer) for peer in peers[1:])
    yield Measure("with the recording too", steps / whole, "steps/s", *peers[0])
    yield Measure("its CPU, without the recording", cpu / steps * 1e6, "µs a step")
    yield Measure(f"alerts that its rules raised in {sum(map(step_count, lots)):,} steps", alerts, "alerts")


def spool_and_ask(harness: Harness, lots: Sequence[Sequence[Run]]) -> tuple[list[dict[str, float]], int]:
    folder = harness.folder()
    found = output_of(*program("aer_embedded"), harness.saved(lots), folder=folder, AER_HOME=folder / "home")
    return found["timings"], found["alerts"]


def otlp(harness: Harness) -> Iterator[Measure]:
    lots, sent = _lots(harness, "otlp"), list[Run]()
    with aer_server(harness.folder()) as server:
        _, *timings = [_receive(server, runs, sent) for runs in lots]
        check_views(server.query, sent)
    seconds, cpu = map(statistics.median, zip(*timings, strict=True))
    steps, span_count = step_count(lots[-1]), sum(1 for run in lots[-1] for _ in spans(run))
    peers = _peers_by_speed(harness, "nested")
    yield Measure("OTLP spans until queryable", steps / seconds, "steps/s", *peers[0], at_least=8)
    yield from (Measure("the same", steps / seconds, "steps/s", *peer) for peer in peers[1:])
    yield Measure("the same, in spans", span_count / seconds, "spans/s")
    yield Measure("the server's CPU", cpu / span_count * 1e6, "µs a span")


def start(harness: Harness) -> Iterator[Measure]:
    ours, theirs = [], []
    for repeat in range(harness.repeats):
        with aer_server(harness.folder()) as server:
            ours.append(server.started_in)
        if harness.peers and repeat < 2 and (found := _drive(harness, "Phoenix", [])):
            theirs.append(found["started_in"])
    beside = min(theirs, default=None)
    yield Measure("from launch to the first answer", statistics.median(ours), "s", "Phoenix", beside, at_most=1 / 5)


def _lots(harness: Harness, side: str) -> list[list[Run]]:
    """The lots of runs to give a side. The first is the warm-up."""
    steps = max(harness.size(_STEPS[side]), 100)
    warm_up = real_runs(min(WARM_UP_STEPS, steps // 4), salt="warm")
    return [warm_up, *(real_runs(steps, salt=str(repeat)) for repeat in range(harness.repeats))]


def _receive(server: Server, runs: Sequence[Run], sent: list[Run]) -> tuple[float, float]:
    """Gives the seconds, and the server's CPU seconds."""
    sent += runs
    bodies, expected = otlp_bodies(runs, batch=BATCH), [[step_count(sent), len(sent)]]
    began, cpu = time.monotonic(), server.running.cpu_seconds()
    server.send(bodies)
    server.running.wait_until(lambda: server.query(_QUERYABLE) == expected, f"aer to count {expected}", every=0.1)
    return time.monotonic() - began, server.running.cpu_seconds() - cpu


def _peers_by_speed(harness: Harness, shape: str) -> list[tuple[str, float | None]]:
    rates = [(name, rate[shape]) for name, rate in harness.once(_peer_rates).items()]
    return sorted(rates, key=lambda each: -each[1]) or [("MLflow or Phoenix", None)]


def _peer_rates(harness: Harness) -> dict[str, dict[str, float]]:
    rates = {}
    for name in ("MLflow", "Phoenix") if harness.peers else ():
        if found := _drive(harness, name, lots := _lots(harness, name)):
            steps = step_count(lots[-1])
            rates[name] = {shape: steps / statistics.median(found[shape][1:]) for shape in ("flat", "nested")}
            harness.notes.append(f"{name} was timed on lots of {steps:,} steps.")
    return rates


def _drive(harness: Harness, name: str, lots: Sequence[Sequence[Run]]) -> dict[str, Any] | None:
    """Measures a peer's trace store. None, with a note, if the peer cannot run here."""
    try:
        prefix = _isolation() if name == "Phoenix" else ()
        arguments = (name.lower(), harness.python_of(name.lower()), harness.saved(lots))
    except Unavailable as reason:
        if (note := f"{name} was skipped: {reason}") not in harness.notes:
            harness.notes.append(note)
        return None
    return output_of(*prefix, *program("trace_store"), *arguments, folder=harness.folder())


def _isolation() -> tuple[str, ...]:
    if not shutil.which("unshare") or subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode:
        raise Unavailable("its gRPC port listens on every interface, and `unshare` and `ip` cannot isolate it here")
    return _ISOLATED
