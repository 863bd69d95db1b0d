"""Stores events with the run rows that the real assembly makes of them."""

from aer.schemas.projections import RunRow
from aer.schemas.received import Received
from aer.sinks.clickhouse.writer import write
from tests.runs import T0, arrived
from tests.stream_processors.stages.hosting import Host


def store_runs(store, *runs):
    events = arrived(event for run in runs for event in run)
    rows = [output for output in Host().feed(events) if isinstance(output, RunRow)]
    write(store, [*events, *(Received(row, T0) for row in rows)])
