"""Stores a revision of a run that was made from spans, by writing only the events that differ from what is there."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from aer.schemas.codec import Decoder
from aer.schemas.errors import BadMessage
from aer.schemas.events import Event
from aer.schemas.projections import EncodedEvent, Revision
from aer.sinks.clickhouse.event_rows import event_row
from aer.sinks.clickhouse.results import PACKED_IDS, Reader, in_chunks, packed
from aer.sinks.clickhouse.staging.batch import stageable, staged
from aer.sinks.clickhouse.store import Store

_STORED = f"""
SELECT run_id, kind, seq, argMax(if(retracted, '', hash), revision), max(revision)
FROM aer_store.events
WHERE run_id IN {PACKED_IDS} AND origin = 'otlp' AND seq >= 0
GROUP BY run_id, kind, seq
"""
_PLACES = "SELECT if(plain AND origin = 'otlp', run_id, ''), seq FROM staged ORDER BY position"
_decoder = cache(Decoder)


class Stored(NamedTuple):
    hashes: dict[tuple[str, int], str]
    versions: list[int]


def stored_revisions(store: Reader, run_ids: Iterable[str]) -> dict[str, Stored]:
    found: defaultdict[str, Stored] = defaultdict(lambda: Stored({}, [0]))
    for chunk in in_chunks(run_ids):
        for run_id, kind, seq, digest, version in store.query(_STORED, {"ids": packed(chunk)}).rows:
            found[run_id].versions.append(version)
            if digest:
                found[run_id].hashes[kind, seq] = digest
    return found


def insert_unrevised(store: Store, revisions: Sequence[Revision]) -> set[str]:
    """Stores the runs that have no revision yet, whose every event is a row. Gives those that the engine took."""
    revisions = [each for each in revisions if 0 < len(stageable(each.events)) == len(each.events)]
    with staged(store, [message for each in revisions for message in each.events]) as rows:
        if rows is None:
            return set()
        run_ids, seqs = rows.columns(_PLACES)
        taken, left, versions = set[str](), list[int](), list[int]()
        for revision in revisions:
            start, count = len(versions), len(revision.events)
            own = slice(start, start + count)
            versions += [revision.version] * count
            if run_ids[own] == [revision.run_id] * count and seqs[own] == list(range(count)):
                taken.add(revision.run_id)
            else:
                left += range(own.start, own.stop)
        try:
            rows.insert(left, versions)
        except BadMessage:
            return set()
    return taken


def changed_rows(revision: Revision, stored: Stored) -> list[dict[str, Any]]:
    """The rows to write for a revision.

    A row's key has its kind and seq, so one that the run no longer has is covered by a retracted row.
    """
    if revision.version < max(stored.versions):
        return []
    events = [_event(message) for message in revision.events]
    if not events or any(e.origin != "otlp" or e.run_id != revision.run_id or e.seq is None for e in events):
        raise BadMessage("a revision may hold only the chain of its own run, made from spans")
    places = {(str(event.payload.kind), event.seq or 0): event for event in events}
    rows = [event_row(event) for place, event in places.items() if stored.hashes.get(place) != event.hash]
    for row in rows:
        row["retracted"], row["revision"] = False, revision.version
    seqs = {seq for _, seq in places}
    last = max(seqs)  # any other seq before it is for another part to revise
    if gone := [(kind, seq) for kind, seq in stored.hashes.keys() - places.keys() if seq in seqs or seq > last]:
        blank = event_row(events[0]) | {"body": "{}", "envelope": "", "hash": "", "retracted": True}
        blank["revision"] = revision.version
        rows += [blank | {"kind": kind, "seq": seq, "event_id": f"{revision.run_id}:{seq}"} for kind, seq in gone]
    return rows


def _event(message: bytes) -> Event:
    return message.event if isinstance(message, EncodedEvent) else _decoder().decode(message, Event)
