"""Where events are waiting: in the spools, in Kafka, or among the dead letters."""

from contextlib import suppress

from aer.connection import catch_up
from aer.schemas.failures import Outage
from aer.settings import Settings
from aer.sinks.results import Reader
from aer.status.kafka import in_kafka
from aer.status.measure import Measure
from aer.status.outbox import in_outbox
from aer.status.spools import in_spools
from aer.status.store import in_store

__all__ = ["Measure", "measures"]


def measures(settings: Settings, store: Reader) -> list[Measure]:
    """Taken in the order that events travel, so if nothing is waiting, everything recorded before is stored."""
    with suppress(Outage):
        catch_up(store)
    lags = in_kafka(settings.cluster, store) if settings.cluster else ()
    return [*in_spools(settings), *lags, *in_store(settings, store), *in_outbox(settings)]
