"""Resident memory through a soak and through an import. Flat is taken to mean within a fifth.

soak    Both deployments run at once, each fed by an agent at a steady pace: `aer serve` on a spool, and `aer process`
        and `aer sink` on Kafka. The median of the last fifth of the time is set beside that of the second fifth, by
        when caches have filled. An agent's figure includes the workload, which it holds.
import  The peak of `aer import` for one JSON Lines file of tau-bench's runs, repeated under new trial numbers, beside
        its peak for a tenth as much.
"""

import gzip
import itertools
import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from aer.schemas.topics import EVENTS, RUNS
from benchmarks.peers.completeness import check_count, check_views, command_line
from benchmarks.peers.draining import STAGED, wait_for_shares
from benchmarks.peers.harness import Harness
from benchmarks.peers.processes import AER, ROOT, Running
from benchmarks.peers.results import Failed, Measure
from benchmarks.peers.servers import aer_server
from benchmarks.peers.topics import Topics
from benchmarks.peers.workload import folder_of, real_runs

_FLAT = 1.2
_MB = 10**6


def soak(harness: Harness, seconds: int, rate: int) -> Iterator[Measure]:
    runs, folder, samples = real_runs(seconds * rate), harness.folder(), defaultdict(list)
    agent = (sys.executable, "-m", "benchmarks.scale.paced_agent", seconds * rate, rate)
    with Topics(harness) as topics, ExitStack() as stack:
        server = stack.enter_context(aer_server(folder))
        worker, sink = (stack.enter_context(topics.start(command)) for command in ("process", "sink"))
        wait_for_shares(topics, [worker])
        shipping = stack.enter_context(Running(*agent, folder=folder, PYTHONPATH=ROOT, **topics.variables))
        spooling = stack.enter_context(Running(*agent, folder=folder, PYTHONPATH=ROOT, AER_HOME=folder / "home"))
        watched = {"aer serve": server.running, "aer process": worker, "aer sink": sink}
        watched |= {"an agent on Kafka": shipping, "an embedded agent": spooling}
        while not all("flushed" in each.log for each in (shipping, spooling)):
            for name, running in watched.items():
                if running.process.poll() is not None:
                    raise Failed(f"{name} ended during the soak. Its log ends:\n{running.log[-3_000:]}")
                samples[name].append(running.resident_bytes() / _MB)
            time.sleep(1)
        worker.wait_until(lambda: topics.drained("processors", *STAGED), "the worker to catch up")
        sink.wait_until(lambda: topics.drained("sink", EVENTS, RUNS), "the sink to catch up")
        check_views(command_line(folder / "home"), runs)
        check_views(command_line(topics.home), runs)
    for name, sizes in samples.items():
        fifth = len(sizes) // 5
        early, late = statistics.median(sizes[fifth : 2 * fifth]), statistics.median(sizes[-fifth:])
        yield Measure(f"{name}, in the last fifth", late, "MB", "the second fifth", early, at_most=_FLAT)
        yield Measure(
            f"{name}, growth over {len(runs):,} runs", (late - early) * _MB / (0.6 * len(runs)), "bytes a run"
        )


def importing(harness: Harness, megabytes: int) -> Iterator[Measure]:
    (small, _), (peak, seconds) = (_import(harness.folder(), size * _MB) for size in (megabytes / 10, megabytes))
    yield Measure(f"peak, importing {megabytes:,} MB", peak, "MB", f"{megabytes / 10:,g} MB", small, at_most=_FLAT)
    yield Measure("speed", megabytes / seconds, "MB/s")


def _import(folder: Path, size: float) -> tuple[float, float]:
    """Gives the peak in megabytes, and the seconds."""
    path, home, peak = folder / "runs.jsonl", folder / "home", 0
    runs, steps = _write_runs(path, size)
    with Running(*AER, "import", path, folder=folder, AER_HOME=home) as running:
        while running.process.poll() is None:
            peak = max(peak, running.resident_bytes())
            time.sleep(0.05)
        seconds = time.monotonic() - running.launched_at
    path.unlink()
    if running.process.returncode:
        raise Failed(f"aer import ended with status {running.process.returncode}:\n{running.log[-3_000:]}")
    (found,) = command_line(home)("SELECT count(), (SELECT count() FROM steps) FROM runs WHERE status != 'running'")
    check_count("aer", "imported runs", found[0], runs)
    check_count("aer", "imported steps", found[1], steps)
    return peak / _MB, seconds


def _write_runs(path: Path, size: float) -> tuple[int, int]:
    (source,) = folder_of("tau-bench").glob("*.json.gz")
    records, runs, steps = itertools.cycle(json.loads(gzip.decompress(source.read_bytes()))), 0, 0
    with path.open("wb") as output:
        while output.tell() < size:
            record = next(records)
            output.write(json.dumps({**record, "trial": runs}).encode() + b"\n")
            runs, steps = runs + 1, steps + sum(message["role"] == "assistant" for message in record["traj"])
    return runs, steps
