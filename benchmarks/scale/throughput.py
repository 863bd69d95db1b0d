"""Time against events, and against workers. The clocks are those of `embedded` and `worker` in benchmarks.peers.

Each size gets a fresh store, and each number of workers fresh topics. The workers share this machine's cores with the
broker, so two can be twice as fast only if there are cores to spare; their CPU an event shows whether they would be.
"""

import statistics
from collections.abc import Iterator

from benchmarks.peers.draining import lots_of, workers_draining
from benchmarks.peers.harness import WARM_UP_STEPS, Harness
from benchmarks.peers.ingest import spool_and_ask
from benchmarks.peers.results import Measure
from benchmarks.peers.workload import event_count, real_runs


def growth(harness: Harness, steps: int) -> Iterator[Measure]:
    warm_up, few, many = real_runs(WARM_UP_STEPS, salt="warm"), real_runs(steps // 10), real_runs(steps)
    before, large, after = (spool_and_ask(harness, [warm_up, runs])[0][1] for runs in (few, many, few))
    for part, what in (("recording", "recording"), ("ingest", "from the spool until queryable")):
        small, beside = statistics.mean((before[part], after[part])), f"{event_count(few):,} events"
        yield Measure(f"{what}, {event_count(many):,} events", large[part], "s", beside, small, at_most=12)


def workers(harness: Harness, steps: int) -> Iterator[Measure]:
    warm_up, backlog = lots_of(harness, steps)
    one, two = (workers_draining(harness, warm_up, backlog, count)[0] for count in (1, 2))
    yield Measure("two workers", two.per_second, "events/s", "one worker", one.per_second)
    yield Measure("their CPU", two.cpu_each, "µs an event", "one worker", one.cpu_each)
