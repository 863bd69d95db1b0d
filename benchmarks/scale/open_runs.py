"""What each open run costs one Faust worker: resident memory, state in the changelog, and CPU for its next event.

A tenth of the runs are opened, with their first two steps, and each gets a third. Then the rest are opened, and as many
of those get a third. Memory is the growth between the two. In the third step every event is for another run, so no
state is loaded or saved once for several events: it is the worst case. State grows a little more in a run's later
steps; `python -m benchmarks.long_run` shows its bound.
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from aer.producers.transport.publisher import Outgoing
from aer.schemas.projections import RunRow
from aer.schemas.topics import RUNS, Topic
from benchmarks.peers.completeness import check_count
from benchmarks.peers.draining import STAGED, wait_for_shares
from benchmarks.peers.harness import Harness
from benchmarks.peers.results import Measure
from benchmarks.peers.topics import Topics, encoded
from benchmarks.peers.workload import Run, endless_runs

_STEPS = 3


def measure(harness: Harness, count: int) -> Iterator[Measure]:
    (lot,), by_run = encoded(harness, list(itertools.islice(_beginnings(), count))), defaultdict(list)
    for message in lot.messages:
        by_run[message.key].append(message)
    few, found = count // 10, []
    with Topics(harness) as topics, topics.start("process") as worker:

        def cpu_each(messages: Sequence[Outgoing]) -> float:
            before = worker.cpu_seconds()
            topics.fill(messages)
            worker.wait_until(lambda: topics.drained("processors", *STAGED), "the worker to catch up", every=0.1)
            return (worker.cpu_seconds() - before) / len(messages) * 1e6

        wait_for_shares(topics, [worker])
        runs = list(by_run.values())
        for opened in (runs[:few], runs[few:]):
            cpu_each([message for run in opened for message in run[:_STEPS]])
            found.append((cpu_each([run[_STEPS] for run in opened[:few]]), worker.resident_bytes()))
        rows = {row.run_id: row for row in topics.decoded(RUNS, RunRow)}.values()
        states = {message.key(): len(message.value() or b"") for message in topics.read(Topic("assembly-changelog"))}
    check_count("aer's worker", "open runs", sum(row.status == "running" for row in rows), count)
    check_count("aer's worker", "steps", sum(row.step_count for row in rows), (_STEPS - 1) * count + 2 * few)
    check_count("aer's worker", "saved states", len(states), count)
    (cpu_with_few, memory_with_few), (cpu, memory) = found
    yield Measure(f"CPU with {count:,} runs open", cpu, "µs an event", f"{few:,} open", cpu_with_few)
    yield Measure(f"memory with {count:,} runs open", memory / 1e6, "MB", f"{few:,} open", memory_with_few / 1e6)
    yield Measure("memory for an open run", (memory - memory_with_few) / (count - few), "bytes")
    yield Measure("state for an open run, uncompressed", statistics.mean(states.values()), "bytes")


def _beginnings() -> Iterator[Run]:
    """Yields the first steps of runs, without their prompts, which no state holds and would be most of the bytes."""
    for run in endless_runs():
        if len(run["steps"]) >= _STEPS:
            start = {name: run["start"][name] for name in ("agent", "model", "task")}
            yield {"id": run["id"], "start": start, "steps": run["steps"][:_STEPS]}
