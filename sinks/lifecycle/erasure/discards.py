"""Counting what arrives under an erased id."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from aer.schemas.digests import derived_id, sha256
from aer.schemas.events import Event, Span
from aer.sinks.clickhouse.results import Reader
from aer.sinks.clickhouse.store import Store
from aer.sinks.lifecycle.erasure.finding import by_digests

_TOMBSTONES = """
SELECT digest, toUnixTimestamp64Micro(since), kind = 'run' AND erased_at > since
FROM (SELECT *, min(erased_at) OVER (PARTITION BY investigation_digest) AS since FROM aer_store.erasures)
WHERE digest IN {digests:Array(String)}
"""
_TOTALS = """
SELECT countIf(kind = 'run'), countIf(kind != 'run'), max(arrived_at) FROM aer_store.discarded FINAL
"""


class Discard(NamedTuple):
    """An event that was turned away. `ids` are those by which the event may have been erased."""

    event: Event
    arrived_at: int
    ids: set[str]


class Discarded(NamedTuple):
    """How much has been turned away. `events` are those that stand alone: assessments, preferences and pins."""

    runs: int
    events: int
    last_at: str


def count_discards(store: Store, discards: Sequence[Discard]) -> None:
    """Counts what is new since the erasure, once however often it is sent. A copy of what was erased is no loss."""
    found = by_digests(store, _TOMBSTONES, set[str]().union(*(each.ids for each in discards)))
    erased_at = {digest: since for digest, since, _ in found}
    latecomers = {digest for digest, _, is_latecomer in found if is_latecomer}
    latest = {}
    for event, arrived_at, ids in sorted(discards, key=attrgetter("arrived_at")):
        digests = set(map(sha256, ids))
        since = min((erased_at[one] for one in digests & erased_at.keys()), default=arrived_at)
        if arrived_at > since and ((event.time or 0) > since or digests & latecomers):
            latest[_identity(event)] = arrived_at
    if latest:
        rows = [{"kind": kind, "digest": digest, "arrived_at": at} for (kind, digest), at in latest.items()]
        store.insert("discarded", rows)


def discarded(store: Reader) -> Discarded:
    return Discarded(*store.query(_TOTALS).rows[0])


def _identity(event: Event) -> tuple[str, str]:
    if event.seq is None and not isinstance(event.payload, Span):
        return event.payload.kind, derived_id(event.event_id)
    return "run", derived_id(event.run_id, None if event.origin == "otlp" else event.run_started_at)
