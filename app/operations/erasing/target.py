"""What an id that is given to `aer erase` stands for."""

from typing import NamedTuple

from aer.evaluation.evaluators.erasure import EvaluatorErasure
from aer.operations.connection import Connection
from aer.producers.spool.segments import unconfirmed
from aer.producers.traces.investigations import investigations_named
from aer.producers.transport.schema_catalog import decoder_for
from aer.runtime.sending import on_their_way
from aer.schemas.digests import sha256
from aer.schemas.errors import BadInput
from aer.schemas.events import Event, Span
from aer.sinks.lifecycle.erasure import Erased
from aer.sinks.lifecycle.erasure.finding import by_digests, members_of
from aer.sinks.lifecycle.erasure.tombstones import digest_of

_OF_RUN = f"""
SELECT any(investigation_id), max(kind = 'span') FROM aer_store.current_events
WHERE run_id IN (SELECT run_id FROM aer_store.events WHERE {digest_of("run_id")} IN {{digests:Array(String)}})
GROUP BY run_id
"""
_LETTERED = f"SELECT 1 FROM aer_store.dead_letters WHERE {digest_of('key')} IN {{digests:Array(String)}} LIMIT 1"


class Target(NamedTuple):
    """What is to be erased. `trace_ids` are those of `run_ids` that are traces, which may have made no run."""

    investigation_id: str
    run_ids: list[str]
    trace_ids: set[str]


def find_target(store: Connection, identifier: str, *, any_run: bool = False) -> Target:
    """Finds the investigation that an id names, and its runs.

    Ids must be given whole, and unless `any_run`, a run's id stands only for an investigation with no other.
    """
    if (target := _investigation(store, identifier)).run_ids:
        return target
    for investigation_id, is_trace in by_digests(store, _OF_RUN, [identifier]):
        if investigation_id is None:  # a trace that made no run, or assessments of a run that was never stored
            return Target(identifier, [identifier], {identifier}) if is_trace else target
        if (count := len((target := _investigation(store, investigation_id)).run_ids)) > 1 and not any_run:
            raise BadInput(
                f"{identifier} is one of {count} runs in the investigation {investigation_id!r}. Only a whole"
                " investigation can be erased, so give that id, or add --whole."
            )
        return target
    if (
        by_digests(store, _LETTERED, [identifier])
        or any(Erased.among(store, [identifier]))
        or EvaluatorErasure(store, {sha256(identifier)}).has_examples(store.settings.home)  # which outlive their runs
    ):
        return target
    raise BadInput(f"no investigation or run is called {identifier!r}. For erasing, an id must be given whole.")


def _investigation(store: Connection, investigation_id: str) -> Target:
    coming = _unstored_events(store, investigation_id)  # first, so that one that arrives meanwhile is found somewhere
    runs, traces = members_of(store, investigation_id)
    named = investigations_named(event.payload for event in coming if isinstance(event.payload, Span))
    traces.update(trace_id for trace_id, names in named.items() if investigation_id in names)
    runs.update(event.run_id for event in coming if event.run_id and event.investigation_id == investigation_id)
    return Target(investigation_id, sorted(runs | traces), traces)


def _unstored_events(store: Connection, investigation_id: str) -> list[Event]:
    """The investigation's events, and all spans, that are in Kafka or in any spool of this home."""
    settings, key = store.settings, investigation_id.encode(errors="replace")
    elsewhere = (folder for folder in settings.spool.parent.glob("*/") if folder != settings.spool)
    sources = (on_their_way(settings, store), *map(unconfirmed, elsewhere))
    # Looking at the bytes first saves decoding a fleet's whole backlog. A span's event id begins with "span:".
    raws = (raw for source in sources for raw in source if raw.key == key or b"span:" + (raw.key or b"") in raw.value)
    decoder = decoder_for(settings.cluster)
    return [event for raw in raws if isinstance(event := raw.decode(decoder, Event).message, Event)]
