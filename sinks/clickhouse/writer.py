"""Writes batches of messages to the store. Both the Kafka sink and the embedded host end here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from aer.schemas.codec import encode
from aer.schemas.errors import BadMessage, Halt
from aer.schemas.events import MAX_SEQ, Event, erased_investigation
from aer.schemas.fields import Record
from aer.schemas.monitoring import Alert, MetricRow
from aer.schemas.projections import DeadLetter, Revision, RunRow
from aer.schemas.received import Raw, Received
from aer.sinks.clickhouse.event_rows import event_row
from aer.sinks.clickhouse.results import PACKED_IDS, Reader, in_chunks, packed
from aer.sinks.clickhouse.revisions import changed_rows, insert_unrevised, stored_revisions
from aer.sinks.clickhouse.staging.batch import Outline, Staged
from aer.sinks.clickhouse.store import Store
from aer.sinks.lifecycle.erasure import screen, tombstone_count, touches_erased

log = logging.getLogger("aer")

PROJECTION_TABLES: dict[type[Record], str] = {RunRow: "runs", Alert: "alerts", MetricRow: "metrics"}
_UNREVISED = {"revision": 0, "retracted": False}
_STORED = f"""
SELECT event_id, hash, run_id, seq >= 0, origin, investigation_id, agent, toUnixTimestamp64Micro(run_started_at)
FROM aer_store.events
WHERE run_id IN {PACKED_IDS}
    AND (seq <= 0 OR seq >= transform(run_id, {{others:Array(String)}}, {{firsts:Array(Int64)}}, {{usual:Int64}}))
ORDER BY revision
"""

_Row = tuple[dict[str, Any], Received[Record]]


class Known(NamedTuple):
    """What is already recorded: each event's hash, each run's writer, and the runs that were made from spans."""

    hashes: dict[str, str]
    writers: dict[str | None, tuple[Any, ...]]
    revisable: set[str]

    @classmethod
    def about(cls, events: Iterable[Event | Outline], store: Reader, other_runs: Iterable[str] = ()) -> "Known":
        first_seqs = dict.fromkeys(other_runs, MAX_SEQ)
        for event in events:
            if event.run_id is not None:
                first = first_seqs.setdefault(event.run_id, MAX_SEQ)
                if event.seq is not None and event.seq < first:
                    first_seqs[event.run_id] = event.seq
        known = cls({}, {}, set())
        for chunk in in_chunks(first_seqs):
            ((usual, _),) = Counter(map(first_seqs.__getitem__, chunk)).most_common(1)
            others = {run_id: first for run_id in chunk if (first := first_seqs[run_id]) != usual}
            parameters = {"ids": packed(chunk), "usual": usual, "others": [*others], "firsts": [*others.values()]}
            for event_id, digest, run_id, chained, origin, *writer in store.query(_STORED, parameters).rows:
                known.hashes[event_id] = digest
                if chained:
                    known.writers[run_id] = tuple(writer)
                    if origin == "otlp":
                        known.revisable.add(run_id)
        return known

    def is_new(self, event: Event | Outline) -> bool:
        """Whether an event is not yet stored. Raises `BadMessage` for one that contradicts the record."""
        if self.hashes.get(event.event_id, event.hash) != event.hash:
            raise BadMessage(f"event {event.event_id} is already stored with a different hash")
        if event.seq is not None and self.writers.get(event.run_id, event.writer) != event.writer:
            raise BadMessage(f"run {event.run_id} is already stored with a different investigation, agent or start")
        return event.event_id not in self.hashes

    def contradicts(self, row: RunRow | Revision) -> bool:
        """Whether a row was assembled from events that are dead letters here, or from the spans of an imported run."""
        if not isinstance(row, RunRow) or row.origin == "otlp":
            return row.run_id in self.writers and row.run_id not in self.revisable
        writer = (row.investigation_id, row.agent, row.started_at)
        return self.writers.get(row.run_id, writer) != writer

    def add(self, event: Event | Outline) -> None:
        self.hashes[event.event_id] = event.hash
        if event.seq is not None:
            self.writers[event.run_id] = event.writer
            if event.origin == "otlp":
                self.revisable.add(event.run_id or "")


def write(store: Store, messages: Sequence[Received[Record]]) -> list[Received[Record]]:
    """Stores a batch, and gives the messages that were erased. Each of the others is stored or a dead letter.

    After `Outage`, call again with the same batch.
    """
    messages, erased = _without_superseded_rows(messages), list[Received[Record]]()
    tombstones = tombstone_count(store)
    if tombstones or any(erased_investigation(each.message) for each in messages):
        messages, erased = screen(store, messages)
    _store(store, messages)
    if tombstone_count(store) != tombstones:  # another writer may have purged before this batch was in
        erased += screen(store, messages)[1]
    return erased


def write_staged(store: Store, staged: Staged, others: Sequence[Received[Record]]) -> bool:
    """Stores the staged events of a batch, after which its `others` are for `write`.

    False if an erasure or a conflict touches the batch. Order then matters, so all of it is for `write`.
    """
    events = [each.message for each in others if isinstance(each.message, Event)]
    tombstones, firsts = tombstone_count(store), staged.firsts()
    if any(map(erased_investigation, events)) or (tombstones and touches_erased(store, staged, firsts)):
        return False
    known, repeated = Known.about([*firsts, *events], store), []
    try:
        for event in events:
            if known.is_new(event):
                known.add(event)
        decoded = {event.event_id for event in events}
        # A new event can only have the wrong writer.
        for outline in firsts if staged.are_all_new(known.hashes) else staged.outlines():
            if known.is_new(outline):
                known.add(outline)
            elif outline.event_id in decoded:
                return False
            else:
                repeated.append(outline.position)
        if len(repeated) < staged.taken:
            staged.insert(leaving_out=repeated)
    except BadMessage:
        return False
    return tombstone_count(store) == tombstones


def _store(store: Store, messages: Sequence[Received[Record]]) -> None:
    by_type: defaultdict[type[Record], list[Received[Any]]] = defaultdict(list)
    for received in messages:
        by_type[type(received.message)].append(received)
    assembled = (each.message.run_id for each in (*by_type[RunRow], *by_type[Revision]))
    known = Known.about((each.message for each in by_type[Event]), store, assembled)
    letters: list[DeadLetter] = [each.message for each in by_type[DeadLetter]]
    events = _new_rows(by_type[Event], known, letters)
    for rows_of_runs in (by_type[RunRow], by_type[Revision]):
        rows_of_runs[:] = (each for each in rows_of_runs if not known.contradicts(each.message))
    tables = {"events": events + _revise(store, by_type[Revision], letters)}
    for model, table in PROJECTION_TABLES.items():
        tables[table] = [(own_fields(each.message), each) for each in by_type[model]]
    for table, rows in tables.items():  # events first, so that a run in the views has its steps there too
        letters += _insert_or_bisect(store, table, rows)
    if letters:
        try:
            store.insert("dead_letters", [own_fields(letter) for letter in letters])
        except BadMessage as error:
            raise Halt(f"a dead letter cannot be stored: {error}") from error
        log.warning("%d dead letters were stored, the first because %s", len(letters), letters[0].reason)


def _new_rows(events: Iterable[Received[Event]], known: Known, letters: list[DeadLetter]) -> list[_Row]:
    rows: list[_Row] = []
    for received in events:
        try:
            if known.is_new(event := received.message):
                known.add(event)
                row = event_row(event)
                row |= _UNREVISED
                rows.append((row, received))
        except BadMessage as error:
            letters.append(_dead_letter(received, error))
    return rows


def _revise(store: Store, revisions: Sequence[Received[Revision]], letters: list[DeadLetter]) -> list[_Row]:
    """Stores the revisions that the engine can take as they are, and gives the rows for the others."""
    stored = stored_revisions(store, (each.message.run_id for each in revisions))
    done = insert_unrevised(store, [each.message for each in revisions if each.message.run_id not in stored])
    rows: list[_Row] = []
    for received in revisions:
        try:
            if (revision := received.message).run_id not in done:
                rows += [(row, received) for row in changed_rows(revision, stored[revision.run_id])]
        except BadMessage as error:
            letters.append(_dead_letter(received, error))
    return rows


def _without_superseded_rows(messages: Sequence[Received[Record]]) -> list[Received[Record]]:
    """Keeps only each run's latest row.

    A live run has a new row for nearly every event, and only its highest version would ever be seen.
    """
    others, latest = [], dict[tuple[Any, ...], tuple[int, list[Received[Record]]]]()
    for received in messages:
        if type(row := received.message) is RunRow or type(row) is Revision:
            key = (row.run_id, *((row.investigation_id, row.agent, row.started_at) if type(row) is RunRow else ()))
            if key in latest and row.version == latest[key][0] and type(row) is Revision:
                latest[key][1].append(received)  # another of its parts
            elif key not in latest or row.version >= latest[key][0]:
                latest[key] = (row.version, [received])
        else:
            others.append(received)
    return others + [received for _, parts in latest.values() for received in parts]


def _insert_or_bisect(store: Store, table: str, rows: Sequence[_Row]) -> list[DeadLetter]:
    try:
        if rows:
            store.insert(table, [row for row, _ in rows])
    except BadMessage as error:
        if len(rows) == 1:
            return [_dead_letter(rows[0][1], error)]
        half = len(rows) // 2
        return _insert_or_bisect(store, table, rows[:half]) + _insert_or_bisect(store, table, rows[half:])
    return []


def own_fields(message: Record) -> dict[str, Any]:
    """Leaves out what a newer processor added. Projections can be computed again; events are stored whole."""
    return vars(message)


def _dead_letter(received: Received[Record], error: BadMessage) -> DeadLetter:
    raw = received.raw or Raw(encode(received.message), None, "projection", "", received.arrived_at)
    return raw.dead_letter(str(error))
