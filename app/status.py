"""Where events are waiting: in the spools, in Kafka, or among the dead letters."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from aer.connection import catch_up
from aer.monitoring import open_outbox
from aer.producers.cluster import Cluster
from aer.producers.segments import REFUSED, unconfirmed
from aer.producers.tally import TALLY, read_tally
from aer.schemas.failures import Outage
from aer.schemas.fields import now, to_iso
from aer.schemas.topics import CONTRIBUTIONS, EVENTS, RUN_NEWS, Topic
from aer.settings import Settings
from aer.sinks.kafka_sink import STORED, sink_group
from aer.sinks.mutations import drafts
from aer.sinks.results import Reader
from aer.stream_processors.partition_worker import GROUP


class Measure(NamedTuple):
    """`value` is None when the service that knows it did not answer, and `detail` then says why."""

    measure: str
    value: int | None
    detail: str


def measures(settings: Settings, store: Reader) -> list[Measure]:
    """Taken in the order that events travel, so if nothing is waiting, everything recorded before is stored."""
    with suppress(Outage):
        catch_up(store)
    lags = _lags(settings.cluster, store) if settings.cluster else ()
    return [*_in_spools(settings), *lags, *_in_store(settings, store), *_in_outbox(settings)]


def _in_store(settings: Settings, store: Reader) -> Iterator[Measure]:
    where = settings.clickhouse_address or str(settings.home / "store")
    try:
        ((letters,),) = store.query("SELECT count() FROM dead_letters").rows
        ((runs, running, gaps),) = store.query(
            "SELECT count(), countIf(status = 'running'), countIf(status != 'running' AND missing_events > 0) FROM runs"
        ).rows
        unfinished = drafts(store)
    except Outage as error:
        yield Measure("dead_letters", None, str(error))
        return
    yield Measure("dead_letters", letters, "aer dead-letters" if letters else "")
    if unfinished:
        yield Measure("unfinished_tables", len(unfinished), "a rebuild or restore is under way, or must be run again")
    yield Measure("runs_with_gaps", gaps, "ended, with events that have not arrived" if gaps else "")
    yield Measure("runs", runs, f"{running} running, in {where}")


def _in_outbox(settings: Settings) -> Iterator[Measure]:
    if outbox := open_outbox(settings):
        with closing(outbox):
            backlog = outbox.backlog()
        cooling = f"{backlog.cooling_down} more are held by a cool-down" if backlog.cooling_down else ""
        yield Measure("webhooks_waiting", backlog.waiting, backlog.last_error or cooling)
        yield Measure("webhooks_given_up", backlog.given_up, "in the last 7 days" if backlog.given_up else "")


def _in_spools(settings: Settings) -> Iterator[Measure]:
    yield Measure("spool_backlog", _count(settings.spool), f"events in {settings.spool}")
    folders = sorted(settings.spool.parent.glob("*/"))
    yield _dropped(folders)
    for folder in folders:
        if folder != settings.spool and (waiting := _count(folder)):
            yield Measure("other_spool_backlog", waiting, f"events in {folder}, recorded with other settings")
        if refused := _count(folder / REFUSED):
            yield Measure("refused_by_kafka", refused, f"events in {folder / REFUSED}; aer ship --refused")


def _dropped(folders: list[Path]) -> Measure:
    """Of every destination, so that a loss is seen whatever settings the command is run with."""
    total, details = 0, []
    for folder in folders:
        tally = read_tally(folder)
        if dropped := tally.dropped_at_limit + tally.dropped_by_disk:
            total += dropped
            details.append(
                f"{tally.dropped_at_limit:,} at the spool's limit and {tally.dropped_by_disk:,} that the disk refused,"
                f" the last at {to_iso(min(tally.last_drop_at, now()))}; delete {folder / TALLY} to count afresh"
            )
    return Measure("dropped_events", total, ". ".join(details))


def _count(folder: Path) -> int:
    return sum(1 for _ in unconfirmed(folder))


def _lags(cluster: Cluster, store: Reader) -> Iterator[Measure]:
    def lag(name: str, group: str, topics: Iterable[Topic]) -> Measure:
        unread = sum(len(offsets) for topic in topics for offsets in cluster.unread(group, topic).values())
        return Measure(name, unread, f"messages unread by group {cluster.prefix}-{group}")

    name = "processor_lag"
    try:
        yield lag(name, GROUP, (EVENTS, RUN_NEWS, CONTRIBUTIONS))
        name = "sink_lag"
        yield lag(name, sink_group(store), STORED)
    except Outage as error:
        yield Measure(name, None, str(error))
