"""The tombstones in Kafka, where they outlast the events topic's retention, for a store that is filled later."""

import threading
from collections.abc import Iterable
from functools import partial

from aer.producers.transport.cluster import Cluster, raw_message
from aer.producers.transport.outages import retry_outages
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.producers.transport.schema_catalog import SchemaCatalog
from aer.schemas.errors import Halt
from aer.schemas.tombstones import Tombstone
from aer.schemas.topics import ERASURES, SCHEMAS
from aer.sinks.clickhouse.results import Reader
from aer.sinks.clickhouse.store import Store
from aer.sinks.lifecycle.erasure.purging import purge_everything_erased
from aer.sinks.lifecycle.erasure.tombstones import add_tombstones, stored_tombstones


def published_tombstones(cluster: Cluster) -> list[Tombstone]:
    cluster.ensure_topics([ERASURES, SCHEMAS])
    decoder, starts = SchemaCatalog(cluster).decoder(), dict.fromkeys(range(cluster.partition_count(ERASURES)), 0)
    messages = (raw_message(each).decode(decoder, Tombstone).message for each in cluster.read_to_end(ERASURES, starts))
    return [each for each in messages if isinstance(each, Tombstone)]


def publish_tombstones(cluster: Cluster, store: Reader) -> list[Tombstone]:
    """Sends the store's tombstones that Kafka lacks, and gives those that the store lacks."""
    ours, theirs = _by_key(stored_tombstones(store)), _by_key(published_tombstones(cluster))
    if messages := [Outgoing.of(ERASURES, key, ours[key]) for key in ours.keys() - theirs.keys()]:
        for reason in Publisher(cluster, [ERASURES, SCHEMAS]).publish(messages).values():
            raise Halt(f"{cluster.name(ERASURES)} refused a tombstone ({reason}). Raise its max.message.bytes.")
    return [theirs[key] for key in theirs.keys() - ours.keys()]


def exchange_tombstones(cluster: Cluster, store: Store, stop: threading.Event) -> None:
    """Leaves Kafka and the store with the same tombstones, and removes what the store's new ones name."""
    if missed := retry_outages(partial(publish_tombstones, cluster, store), stop):
        retry_outages(partial(add_tombstones, store, missed), stop)
        retry_outages(partial(purge_everything_erased, store), stop)


def _by_key(tombstones: Iterable[Tombstone]) -> dict[str, Tombstone]:
    return {f"{each.subject}:{each.digest}": each for each in tombstones}
