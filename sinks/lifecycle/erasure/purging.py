"""Removing the stored rows that tombstones name."""

from collections.abc import Collection

from aer.sinks.clickhouse.mutations import PREFERENCE_SIDES, mutate, tables_of_runs
from aer.sinks.clickhouse.results import PACKED_IDS, in_chunks, packed
from aer.sinks.clickhouse.store import Store
from aer.sinks.lifecycle.erasure.dead_letters import HAS_ERASED_KEY, discard_letters, letters_naming
from aer.sinks.lifecycle.erasure.tombstones import ensure_tombstones, has_tombstone, tombstone_count

# Runs that are not erased, although an erased investigation had the same id. What names that id is theirs.
NAMESAKES = f"""
SELECT run_id FROM aer_store.runs
WHERE {has_tombstone("run_id", "investigation")} AND NOT {has_tombstone("investigation_id", "investigation")}
"""
# An assessment may give an investigation's id in place of a run's.
_IS_ERASED = f"""
{has_tombstone("investigation_id", "investigation")} OR {has_tombstone("run_id", "run")}
OR (investigation_id IS NULL AND {has_tombstone("run_id", "investigation")} AND run_id NOT IN ({NAMESAKES}))
"""
_IS_ERASED_PREFERENCE = "kind = 'preference' AND ({})".format(
    " OR ".join(has_tombstone(side, "artifact") for side in PREFERENCE_SIDES)
)
_ERASED_ARTIFACTS = f"SELECT investigation_id, groupArray(artifact_id) FROM aer.artifacts WHERE {_IS_ERASED} GROUP BY 1"
_ERASED_IDS = f"""
SELECT groupUniqArray(investigation_id), groupUniqArrayIf(run_id, run_id != '') FROM aer_store.events WHERE {_IS_ERASED}
"""


def purge_everything_erased(
    store: Store, investigation_ids: Collection[str] = (), run_ids: Collection[str] = ()
) -> None:
    """Removes every row that a tombstone names, reading each table through.

    Any ids that are given are sought in the dead letters too.
    """
    if not tombstone_count(store):
        return
    ((investigations, others),) = store.query(_ERASED_IDS).rows
    for investigation_id, artifact_ids in store.query(_ERASED_ARTIFACTS).rows:
        ensure_tombstones(store, investigation_id, {"artifact": set(artifact_ids)})
        others += artifact_ids
    if named := {*investigation_ids, *investigations}:
        discard_letters(store, list(letters_naming(store, named, {*run_ids, *others})))
    _purge_letters_and_preferences(store)
    for table in tables_of_runs(store):
        _delete(store, table, _IS_ERASED)


def purge_runs(store: Store, run_ids: Collection[str]) -> None:
    """Removes the rows of erased runs.

    Looks through the indexes first, so that an agent that goes on under an erased id costs no scan.
    """
    _purge_letters_and_preferences(store)
    for table in tables_of_runs(store):
        holding = f"SELECT 1 FROM aer_store.{table} WHERE run_id IN {PACKED_IDS} LIMIT 1"
        if any(store.query(holding, {"ids": packed(chunk)}).rows for chunk in in_chunks(run_ids)):
            _delete(store, table, _IS_ERASED)


def _purge_letters_and_preferences(store: Store) -> None:
    _delete(store, "dead_letters", HAS_ERASED_KEY)
    _delete(store, "events", _IS_ERASED_PREFERENCE)


def _delete(store: Store, table: str, condition: str) -> None:
    if store.query(f"SELECT 1 FROM aer_store.{table} WHERE {condition} LIMIT 1").rows:
        mutate(store, table, f"DELETE WHERE {condition}")
