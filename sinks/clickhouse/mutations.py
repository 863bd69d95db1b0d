"""Changing stored rows for good, which ClickHouse does by writing their parts again."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import Reader
from aer.sinks.clickhouse.store import Store

DRAFT = "_next"  # ends the name of a table that a rebuild or a restore is filling, or was when it was interrupted
PREFERENCE_SIDES = ("JSONExtractString(body, 'artifact_a')", "JSONExtractString(body, 'artifact_b')")
_WAITING = {"mutations_sync": 2, "allow_nondeterministic_mutations": 1}
_CLEANUP_PATIENCE_SECONDS = 45
# Asking for _state shows the parts that are being deleted, too.
_REPLACED = """
SELECT table, name, _state FROM system.parts
WHERE database = 'aer_store' AND match(table, '^(events|runs|alerts|dead_letters)') AND NOT active
"""


def mutate(store: Store, table: str, change: str) -> None:
    """Alters a table's rows, and waits until that is done.

    ClickHouse keeps `change` in its log of mutations, so it must hold nothing that is being removed.
    """
    if store.is_embedded:  # without the room, it would wait for ever
        room = room_to_mutate(largest_parts(store).get(table, 0))
        try:
            store.require_room(room)
        except Outage:
            await_cleanup(store)
            store.require_room(room)
    store.command(f"ALTER TABLE aer_store.{table} {change}", settings=_WAITING)


def largest_parts(store: Reader) -> dict[str, int]:
    """The bytes of each table's largest part."""
    query = "SELECT table, max(bytes_on_disk) FROM system.parts WHERE database = 'aer_store' AND active GROUP BY table"
    return {table: int(size) for table, size in store.query(query).rows}


def room_to_mutate(part_bytes: int) -> int:
    """The room needed to rewrite a part: a tenth more than its size, and the MiB that ClickHouse claims at least."""
    return round(1.1 * part_bytes) + 2**20


def drafts(store: Reader) -> list[str]:
    query = f"SELECT name FROM system.tables WHERE database = 'aer_store' AND endsWith(name, '{DRAFT}')"
    return [name for (name,) in store.query(query).rows]


def tables_of_runs(store: Reader) -> list[str]:
    """The tables that hold anything of a single run. Events come last, since an unfinished removal is found by them."""
    return [*(name for name in drafts(store) if name != f"metrics{DRAFT}"), "alerts", "runs", "events"]


def await_cleanup(store: Store) -> bool:
    """Waits until the parts that mutations have replaced are gone from the disk. False if that takes too long."""
    waiting, deadline = _replaced_parts(store), time.monotonic() + _CLEANUP_PATIENCE_SECONDS
    while waiting and time.monotonic() < deadline:
        for table in {table for table, _ in waiting}:
            store.command(f"SYSTEM START CLEANUP aer_store.{table}")  # or it might sleep for minutes
        time.sleep(0.1)
        waiting &= _replaced_parts(store)
    return not waiting


@contextmanager
def cleaning_up(store: Store) -> Iterator[None]:
    """Has replaced parts deleted as soon as they may be, during a block whose mutations wait for their room."""
    done = threading.Event()

    def keep_cleaning() -> None:
        while not done.wait(0.5):
            with suppress(Outage):  # the mutation meets it too, and reports it
                store.command("SYSTEM START CLEANUP")

    cleaner = threading.Thread(target=keep_cleaning, name="aer-cleanup")
    cleaner.start()
    try:
        yield
    finally:
        done.set()
        cleaner.join()


def _replaced_parts(store: Store) -> set[tuple[str, str]]:
    return {(table, name) for table, name, _ in store.query(_REPLACED).rows}
