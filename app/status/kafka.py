"""How far the workers and the sink are behind."""

from collections.abc import Iterable, Iterator

from aer.producers.cluster import Cluster
from aer.schemas.failures import Outage
from aer.schemas.topics import CONTRIBUTIONS, EVENTS, RUN_NEWS, Topic
from aer.sinks.kafka_sink import STORED, sink_group
from aer.sinks.results import Reader
from aer.status.measure import Measure
from aer.stream_processors.partition_worker import GROUP


def in_kafka(cluster: Cluster, store: Reader) -> Iterator[Measure]:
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
