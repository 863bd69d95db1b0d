"""The preferences and imported texts that are in this machine's spool or in Kafka, and not yet in the store."""

from aer.config.settings import Settings
from aer.producers.transport.schema_catalog import decoder_for
from aer.runtime.sending import on_their_way
from aer.schemas.events import Event
from aer.schemas.origins import PAIRS_AGENT
from aer.sinks.clickhouse.results import Reader


def unstored_pair_events(settings: Settings, store: Reader) -> list[Event]:
    """The preference and pair events that have yet to reach the store.

    Ask before reading the store, so that an event that arrives meanwhile is found in one or the other.
    """
    decoder = decoder_for(settings.cluster)
    # Looking at the key first saves decoding a fleet's whole backlog.
    raws = (raw for raw in on_their_way(settings, store) if (raw.key or b"").startswith((b"preference:", b"pairs-")))
    events = (event for raw in raws if isinstance(event := raw.decode(decoder, Event).message, Event))
    return [event for event in events if event.agent == PAIRS_AGENT or event.payload.kind == "preference"]
