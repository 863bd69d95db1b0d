"""How far the workers and the sink are behind, and what they have missed."""

from collections.abc import Iterator
from contextlib import suppress

from aer.operations.status.measure import Loss, Measure
from aer.producers.transport.cluster import Cluster
from aer.producers.transport.positions.missed import MISSED_MESSAGES, MissedMessages, Subscription, describe
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import Reader
from aer.sinks.kafka_sink import sink_subscription
from aer.stream_processors.hosts.partition_worker import WORKERS


def in_kafka(cluster: Cluster, store: Reader) -> Iterator[Measure | Loss]:
    name = "processor_lag"
    try:
        yield _lag(name, cluster, WORKERS)
        name = "sink_lag"
        yield _lag(name, cluster, sink := sink_subscription(store))
        name, missed = MISSED_MESSAGES, MissedMessages(cluster)
        yield from [Loss(MISSED_MESSAGES), *_losses(cluster, missed, WORKERS), *_losses(cluster, missed, sink)]
    except Outage as error:
        yield Measure(name, None, str(error))


def resolve_alerts(cluster: Cluster, store: Reader) -> None:
    """Resolves the alerts about missed messages. An outage leaves them firing, and shows in `in_kafka`."""
    missed = MissedMessages(cluster)
    with suppress(Outage):
        for reader in (WORKERS, sink_subscription(store)):
            missed.acknowledge(reader)


def _lag(name: str, cluster: Cluster, reader: Subscription) -> Measure:
    unread = sum(len(offsets) for topic in reader.topics for offsets in cluster.unread(reader.group, topic).values())
    return Measure(name, unread, f"messages unread by group {cluster.prefix}-{reader.group}")


def _losses(cluster: Cluster, missed: MissedMessages, reader: Subscription) -> Iterator[Loss]:
    counts = missed.count(reader)
    for place, count in counts.items():
        source = "/".join(map(str, (cluster.prefix, reader.group, *place)))
        yield Loss(MISSED_MESSAGES, source, count, describe(reader, counts))
