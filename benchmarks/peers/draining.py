"""One Faust worker, and the sink, each draining a full topic on a real broker beside the barest thing that could.

A side starts, joins its group and finishes a warm-up. It is then paused while its topic is filled, and the clock runs
from when it resumes. So no start-up, rebalance or producer is in it. Both sides get the same messages, made by the SDK,
on six partitions. The broker shares the machine. The sides take turns, and the median stands.

worker  `aer process`, until it has committed the events and all that its own stages send each other. That includes the
        wait for a checkpoint between stages. The empty agent decodes nothing and is timed on the first quarter of the
        events, until it has seen the last; its commit is not waited for. A run that is all in one fetch costs the
        least, so the worker is timed once more, with the runs interleaved, as a fleet's are.
sink    `aer sink`, until it has committed the events, which it does once they are synced to disk. The bare loop uses
        the same client and engine, and likewise syncs and then commits. It inserts batches of 20,000 as raw Avro into a
        plain table with the default codec, and neither validates nor looks for duplicates or erasures.
"""

import json
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple, get_args

from aer.producers.transport.publisher import Outgoing
from aer.schemas.monitoring import Alert, MetricRow, Window
from aer.schemas.projections import RunRow
from aer.schemas.topics import ALERTS, CONTRIBUTIONS, DEAD_LETTERS, EVENTS, METRICS, RUN_NEWS, RUNS
from benchmarks.peers.completeness import check_content, check_count, check_views, command_line, sample_of
from benchmarks.peers.harness import Harness
from benchmarks.peers.processes import ROOT, Running, program
from benchmarks.peers.results import Measure
from benchmarks.peers.topics import Lot, Topics, encoded
from benchmarks.peers.workload import Run, real_runs, step_count

_STEPS = 100_000
_WARM_UP_STEPS = 1_000
_OPEN_RUNS = 1_000
_WINDOW = attrgetter("agent", "model", "window_size", "window_start", "source", "part")
STAGED = (EVENTS, RUN_NEWS, CONTRIBUTIONS)


class Drained(NamedTuple):
    per_second: float | None = None
    cpu_each: float | None = None

    @classmethod
    def of(cls, events: int, seconds: float, cpu_seconds: float) -> "Drained":
        return cls(events / seconds, cpu_seconds / events * 1e6)


Side = Callable[[Harness, Lot, Lot], Drained]


def lots_of(harness: Harness, steps: int = _STEPS) -> list[Lot]:
    return encoded(harness, real_runs(_WARM_UP_STEPS, salt="warm"), real_runs(harness.size(steps)))


def worker(harness: Harness) -> Iterator[Measure]:
    warm_up, backlog = harness.once(lots_of)
    ours, theirs = _in_turns(harness, lambda *lots: workers_draining(*lots)[0], _empty_agent)
    peer = "empty Faust agent"
    yield Measure("one worker, all stages", ours.per_second, "events/s", peer, theirs.per_second, at_least=2)
    yield Measure("its CPU", ours.cpu_each, "µs an event", peer, theirs.cpu_each)
    mixed, alerts = workers_draining(harness, warm_up, _interleaved(backlog))
    yield Measure(f"with {_OPEN_RUNS:,} runs open at once", mixed.per_second, "events/s", peer, theirs.per_second)
    yield Measure(f"alerts that its rules raised in {len(backlog.messages):,} events", alerts, "alerts")


def sink(harness: Harness) -> Iterator[Measure]:
    (ours, theirs), peer = _in_turns(harness, _sink, _bare_sink), "consume and raw insert"
    yield Measure("the sink", ours.per_second, "events/s", peer, theirs.per_second, at_least=0.7)
    yield Measure("its CPU", ours.cpu_each, "µs an event", peer, theirs.cpu_each)


def _in_turns(harness: Harness, ours: Side, theirs: Side) -> tuple[Drained, Drained]:
    lots, timed = harness.once(lots_of), defaultdict[Side, list[Drained]](list)
    for side in ((ours, theirs) if harness.peers else (ours,)) * harness.repeats:
        timed[side].append(side(harness, *lots))
    return median_low(timed[ours]), median_low(timed[theirs] or [Drained()])


def _sink(harness: Harness, warm_up: Lot, backlog: Lot) -> Drained:
    with Topics(harness) as topics, topics.start("sink") as running:
        drained = _until_committed(topics, [running], warm_up, backlog, lambda: topics.drained("sink", EVENTS))
        check_views(command_line(topics.home), [*warm_up.runs, *backlog.runs], assembled=False)
    return drained


def workers_draining(harness: Harness, warm_up: Lot, backlog: Lot, count: int = 1) -> tuple[Drained, int]:
    """Times workers draining a backlog, and counts the alerts that they raise."""
    with Topics(harness) as topics, ExitStack() as stack:
        workers = [stack.enter_context(topics.start("process")) for _ in range(count)]
        wait_for_shares(topics, workers)
        drained = _until_committed(topics, workers, warm_up, backlog, lambda: topics.drained("processors", *STAGED))
        _check_projections(topics, [*warm_up.runs, *backlog.runs])
        return drained, len({alert.alert_id for alert in topics.decoded(ALERTS, Alert)})


def _interleaved(lot: Lot) -> Lot:
    """The open runs take turns, and as one ends the next begins."""
    by_run = defaultdict(deque)
    for message in lot.messages:
        by_run[message.key].append(message)
    waiting, messages = iter(by_run.values()), []
    turns = deque(islice(waiting, _OPEN_RUNS))
    while turns:
        messages.append((run := turns.popleft()).popleft())
        turns.extend([run] if run else islice(waiting, 1))
    return Lot(lot.runs, messages)


def wait_for_shares(topics: Topics, workers: Sequence[Running]) -> None:
    def shared_out() -> bool:
        shares = [each.log.rpartition("processing ")[2].partition("\n")[0].count(".events[") for each in workers]
        return all(shares) and sum(shares) == topics.cluster.partitions

    workers[0].wait_until(shared_out, "the workers to share out the partitions")


def _until_committed(
    topics: Topics, readers: Sequence[Running], warm_up: Lot, backlog: Lot, done: Callable[[], bool]
) -> Drained:
    topics.fill(warm_up.messages)
    readers[0].wait_until(done, "aer to commit the warm-up", every=0.2)
    began, cpu = _fill_while_paused(topics, readers, backlog.messages)
    readers[0].wait_until(done, "aer to commit the backlog", every=0.1)
    return Drained.of(len(backlog.messages), time.monotonic() - began, sum(map(Running.cpu_seconds, readers)) - cpu)


def _fill_while_paused(topics: Topics, readers: Sequence[Running], messages: Sequence[Outgoing]) -> tuple[float, float]:
    """Gives the time, and the readers' CPU time, at which they resumed."""
    with ExitStack() as paused:
        for reader in readers:
            paused.enter_context(reader.paused())
        topics.fill(messages)
        return time.monotonic(), sum(map(Running.cpu_seconds, readers))


def _check_projections(topics: Topics, runs: Sequence[Run]) -> None:
    rows = {row.investigation_id: row for row in topics.decoded(RUNS, RunRow)}
    lengths = {key: row.step_count for key, row in rows.items() if row.status == "completed"}
    whole = sum(lengths.get(run["id"]) == len(run["steps"]) for run in runs)
    check_count("aer's worker", "completed runs with the right number of steps", whole, len(runs))
    windows = {_WINDOW(row): row for row in topics.decoded(METRICS, MetricRow)}
    for size in get_args(Window):
        counted = sum(row.steps for row in windows.values() if row.window_size == size)
        check_count("aer's worker", f"steps in its {size} metrics", counted, step_count(runs))
    check_count("aer's worker", "dead letters", sum(1 for _ in topics.read(DEAD_LETTERS)), 0)


def _empty_agent(harness: Harness, warm_up: Lot, backlog: Lot) -> Drained:
    messages = backlog.messages[: len(backlog.messages) // 4]
    with Topics(harness) as topics, ExitStack() as stack:
        command = program("empty_faust", harness.python_of("faust"))
        _, drained, (size,) = _until_reported(topics, stack, command, warm_up.messages, messages)
    expected = sum(len(message.value) for message in (*warm_up.messages, *messages))
    check_count("the empty agent", "bytes of messages", int(size), expected)
    return drained


def _bare_sink(harness: Harness, warm_up: Lot, backlog: Lot) -> Drained:
    with Topics(harness) as topics, ExitStack() as stack:
        (topics.folder / "sample.json").write_text(json.dumps([run["id"] for run in sample_of(backlog.runs)]))
        running, drained, _ = _until_reported(topics, stack, program("bare_sink"), warm_up.messages, backlog.messages)
        running.wait_until(lambda: "written" in running.log, "the bare sink to read its table back")
    held = json.loads((topics.folder / "held.json").read_text())
    check_count("the bare sink", "events", held["events"], len(warm_up.messages) + len(backlog.messages))
    check_content("the bare sink", backlog.runs, held["runs"])
    return drained


def _until_reported(
    topics: Topics,
    stack: ExitStack,
    command: Sequence[object],
    warm_up: Sequence[Outgoing],
    backlog: Sequence[Outgoing],
) -> tuple[Running, Drained, list[str]]:
    """Times a program that prints when it reaches each count. Also gives what else it printed then."""
    counts = (len(warm_up), len(warm_up) + len(backlog))
    place = (topics.cluster.bootstrap, topics.cluster.name(EVENTS))
    topics.fill(warm_up)
    running = stack.enter_context(Running(*command, *place, *counts, folder=topics.folder, PYTHONPATH=ROOT))

    def reached(count: int) -> list[str]:
        pattern = re.compile(f"reached {count} (.*) end")
        running.wait_until(lambda: pattern.search(running.log), f"the peer to reach {count:,} events")
        return pattern.findall(running.log)[0].split()

    reached(counts[0])
    began, cpu = _fill_while_paused(topics, [running], backlog)
    ended, *more = reached(counts[1])
    return running, Drained.of(len(backlog), float(ended) - began, running.cpu_seconds() - cpu), more
