"""Tombstones: recording them, removing what they name, and keeping it from coming back."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aer.schemas.events import Artifact, Erase, Event, Preference
from aer.schemas.fields import Record, now
from aer.schemas.hashing import sha256
from aer.schemas.projections import DeadLetter
from aer.schemas.prose import counted
from aer.schemas.received import Received
from aer.sinks.mutations import PREFERENCE_SIDES, mutate, tables_of_runs
from aer.sinks.results import Reader, in_chunks
from aer.sinks.store import Store

log = logging.getLogger("aer")

_IS_ERASED = " OR ".join(
    f"lower(hex(SHA256(ifNull({kind}_id, '')))) IN (SELECT digest FROM aer_store.erasures WHERE kind = '{kind}')"
    for kind in ("investigation", "run")
)
_IS_ABOUT_ERASED = " OR ".join(
    f"lower(hex(SHA256({side}))) IN (SELECT digest FROM aer_store.erasures WHERE kind = 'artifact')"
    for side in PREFERENCE_SIDES
)
# From the views, since an earlier revision of a run may name an investigation that it is no longer in.
_RUNS_OF = """
SELECT run_id FROM aer.events WHERE investigation_id = {id:String} AND run_id != ''
UNION DISTINCT SELECT run_id FROM aer.runs WHERE investigation_id = {id:String}
"""
# A letter with no key is a damaged spool record. It is matched by an id as Avro writes it, with its length.
_LETTERS_OF = """
SELECT dead_letter_id FROM aer_store.dead_letters
WHERE key IN {ids:Array(String)}
    OR (key IS NULL AND arrayExists(id -> position(value, unhex(id)) > 0, {encoded:Array(String)}))
"""


class Erased(NamedTuple):
    """Of the ids that were asked about, those that have a tombstone."""

    investigations: set[str]
    runs: set[str]
    artifacts: set[str]

    @classmethod
    def among(cls, store: Reader, ids: Iterable[str | None]) -> "Erased":
        by_digest = {sha256(one): one for one in ids if one}
        found = cls(set(), set(), set())
        by_kind = {"investigation": found.investigations, "run": found.runs, "artifact": found.artifacts}
        for chunk in in_chunks(by_digest):
            query = "SELECT kind, digest FROM aer_store.erasures WHERE digest IN {digests:Array(String)}"
            for kind, digest in store.query(query, {"digests": chunk}).rows:
                by_kind[kind].add(by_digest[digest])
        return found

    def covers(self, message: Record) -> bool:
        investigation, run = _ids(message)
        return investigation in self.investigations or run in self.runs or bool(self.artifacts & _compared(message))


def tombstone_count(store: Reader) -> int:
    return int(store.query("SELECT count() FROM aer_store.erasures").rows[0][0])


def runs_of(store: Reader, investigation_id: str) -> set[str]:
    return {run_id for (run_id,) in store.query(_RUNS_OF, {"id": investigation_id}).rows}


def artifacts_of(store: Reader, run_ids: Iterable[str]) -> set[str]:
    query = "SELECT artifact_id FROM aer.artifacts WHERE run_id IN {ids:Array(String)}"
    return {artifact_id for chunk in in_chunks(run_ids) for (artifact_id,) in store.query(query, {"ids": chunk}).rows}


def screen(store: Store, messages: Sequence[Received[Record]]) -> list[Received[Record]]:
    """Applies the batch's tombstones, and returns the messages that no tombstone covers. Safe to repeat."""
    touched: set[str] = set()
    for message in (each.message for each in messages):
        if isinstance(message, Event) and isinstance(erase := message.payload, Erase) and message.investigation_id:
            runs = {*filter(None, erase.run_ids), *runs_of(store, message.investigation_id)}
            _bury(store, message.investigation_id, runs, erase, message.time)
            _bury_artifacts(store, message.investigation_id, artifacts_of(store, runs))
            touched |= {message.investigation_id, *runs}
    erased = Erased.among(store, (one for each in messages for one in _ids(each.message)))
    # A run that began after the erasure needs a tombstone of its own, because assessments name only the run.
    latecomers: dict[str, set[str]] = {}
    for investigation, run in (_ids(each.message) for each in messages if not isinstance(each.message, DeadLetter)):
        if investigation in erased.investigations and run and run not in erased.runs:
            latecomers.setdefault(investigation, set()).add(run)
    for investigation, runs in latecomers.items():
        log.warning("left out %s of an investigation that has been erased", counted(len(runs), "run"))
        _bury(store, investigation, runs, Erase(), None)
        erased.runs.update(runs)
    _bury_late_artifacts(store, (each.message for each in messages if erased.covers(each.message)))
    compared = (one for each in messages for one in _compared(each.message))
    erased.artifacts.update(Erased.among(store, compared).artifacts)
    if (ids := touched | erased.investigations | erased.runs) or erased.artifacts:
        _purge_preferences(store)
        _purge(store, ids)
    return [each for each in messages if not erased.covers(each.message)]


def purge_everything_erased(store: Store) -> None:
    """For rows that came in by another way than the writer."""
    if tombstone_count(store):
        query = f"SELECT investigation_id, groupArray(artifact_id) FROM aer.artifacts WHERE {_IS_ERASED} GROUP BY 1"
        for investigation_id, artifact_ids in store.query(query).rows:
            _bury_artifacts(store, investigation_id, set(artifact_ids))
        _purge_preferences(store)
        for table in tables_of_runs(store):
            mutate(store, table, f"DELETE WHERE {_IS_ERASED}")
        keyed = "lower(hex(SHA256(ifNull(key, '')))) IN (SELECT digest FROM aer_store.erasures)"
        mutate(store, "dead_letters", f"DELETE WHERE {keyed}")


def _ids(message: Record) -> tuple[str | None, str | None]:
    if isinstance(message, DeadLetter):
        key = message.key and message.key.decode(errors="replace")
        return key or None, key or None
    return getattr(message, "investigation_id", None), getattr(message, "run_id", None)


def _compared(message: Record) -> set[str]:
    said = message.payload if isinstance(message, Event) else None
    return {said.artifact_a, said.artifact_b} if isinstance(said, Preference) else set()


def _bury(store: Store, investigation_id: str, run_ids: set[str], erase: Erase, at: int | None) -> None:
    known = Erased.among(store, [investigation_id, *run_ids])
    new = [("run", run_id) for run_id in run_ids - known.runs]
    new += [("investigation", investigation_id)] * (investigation_id not in known.investigations)
    why = {"requested_by": erase.requested_by, "reason": erase.reason, "erased_at": at or now()}
    whose = sha256(investigation_id)
    if new:
        rows = [{"kind": kind, "digest": sha256(one), "investigation_digest": whose, **why} for kind, one in new]
        store.insert("erasures", rows)


def _bury_artifacts(store: Store, investigation_id: str, artifact_ids: set[str]) -> None:
    """A preference names only its two artifacts, so they need tombstones of their own."""
    if new := artifact_ids - Erased.among(store, artifact_ids).artifacts:
        whose = {"kind": "artifact", "investigation_digest": sha256(investigation_id), "erased_at": now()}
        store.insert("erasures", [{"digest": sha256(one), **whose} for one in new])


def _bury_late_artifacts(store: Store, dropped: Iterable[Record]) -> None:
    late: dict[str, set[str]] = {}
    for event in dropped:
        if isinstance(event, Event) and isinstance(event.payload, Artifact) and event.investigation_id:
            late.setdefault(event.investigation_id, set()).add(event.payload.artifact_id)
    for investigation_id, artifact_ids in late.items():
        _bury_artifacts(store, investigation_id, artifact_ids)


def _purge_preferences(store: Store) -> None:
    about_erased = f"kind = 'preference' AND ({_IS_ABOUT_ERASED})"
    if store.query(f"SELECT 1 FROM aer_store.events WHERE {about_erased} LIMIT 1").rows:
        mutate(store, "events", f"DELETE WHERE {about_erased}")


def _purge(store: Store, ids: set[str]) -> None:
    """Looks first, through the indexes, so that a redelivery costs no mutation."""
    chunks = list(in_chunks(ids))
    for table in tables_of_runs(store):
        holding = f"SELECT 1 FROM aer_store.{table} WHERE {{column}} IN {{{{ids:Array(String)}}}} LIMIT 1"
        queries = [holding.format(column=column) for column in ("investigation_id", "run_id")]
        if any(store.query(query, {"ids": chunk}).rows for query in queries for chunk in chunks):
            mutate(store, table, f"DELETE WHERE {_IS_ERASED}")
    letters: set[str] = set()
    for chunk in (small for large in chunks for small in (large[::2], large[1::2]) if small):  # hex is twice as long
        found = store.query(_LETTERS_OF, {"ids": chunk, "encoded": [_as_avro(one).hex() for one in chunk]})
        letters.update(letter for (letter,) in found.rows)
    discard_letters(store, letters)


def discard_letters(store: Store, ids: Iterable[str]) -> None:
    for chunk in in_chunks(one.encode().hex() for one in ids):
        mutate(store, "dead_letters", f"DELETE WHERE lower(hex(dead_letter_id)) IN {chunk}")


def _as_avro(text: str) -> bytes:
    """A nullable string: the union's branch, then the length as a zigzag varint of one or two bytes."""
    data = text.encode()
    size = 2 * len(data)
    return b"\x02" + (bytes([size]) if size < 128 else bytes([size & 127 | 128, size >> 7 & 127])) + data
