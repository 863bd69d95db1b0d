"""Room on the home's disk that is set aside, so that retention can run when the disk is full.

ClickHouse deletes rows by writing their part again, and begins only when there is room for all of the old part.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from aer.producers.private_files import make_file
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.engine_folder import free_bytes
from aer.sinks.clickhouse.mutations import largest_parts, room_to_mutate
from aer.sinks.clickhouse.results import QueryError
from aer.sinks.clickhouse.store import Store

_MIB = 2**20
_WORKING_ROOM = 2 * _MIB  # for the stages' state and the lists of runs
_AMPLE_ROOM = 1_024 * _MIB
_LARGEST_MERGE = 512 * _MIB
_MERGE_BOUND = "max_bytes_to_merge_at_max_space_in_pool"


def room_to_delete(store: Store) -> int:
    """The free bytes that the embedded store needs before it can delete any of its rows."""
    return _room_for(largest_parts(store))


class Reserve:
    """A file that takes up that room. Only the process that has the embedded store open may change it."""

    def __init__(self, home: Path) -> None:
        self._path = home / "reserve"
        self._lock = threading.Lock()

    def refill(self, store: Store) -> None:
        """Fits the reserve to the store, but never grows into the last eighth of the room. It raises nothing.

        A small store on a disk with ample room has none, since the reserve would be larger than what it could free.
        """
        with self._lock, suppress(OSError, Outage, QueryError):
            largest, held, free = largest_parts(store), self._size(), free_bytes(self._path)
            if not held and sum(largest.values()) < _WORKING_ROOM and free > _AMPLE_ROOM:
                return
            affordable = max(held, (held + free) * 7 // 8)
            self._resize(min((_room_for(largest) // _MIB + 2) * _MIB, affordable))
            _bound_merges(store, largest)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Gives the room to the disk, and afterwards takes back as much of it as is left."""
        with self._lock:
            held = self._size()
            self._resize(0)
            try:
                yield
            finally:
                with suppress(OSError):
                    self._resize(min(held, free_bytes(self._path)))

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _resize(self, size: int) -> None:
        if size == self._size():
            return
        with make_file(self._path).open("ab") as file:
            if size < file.tell():
                file.truncate(size)
            elif hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            else:  # macOS
                while file.tell() < size:
                    file.write(bytes(min(_MIB, size - file.tell())))


def _room_for(largest: Mapping[str, int]) -> int:
    """The room to rewrite a part of every table at once, since ClickHouse keeps a replaced part for some seconds."""
    return _WORKING_ROOM + room_to_mutate(sum(largest.values()))


def _bound_merges(store: Store, largest: Mapping[str, int]) -> None:
    """Limits the size of merges, or a month's events would become one part, and the reserve be as large as they are."""
    if large := {table for table, size in largest.items() if size > _LARGEST_MERGE // 16}:
        engines = store.query("SELECT name, engine_full FROM system.tables WHERE database = 'aer_store'")
        for table, engine in engines.rows:
            if table in large and _MERGE_BOUND not in engine:
                store.command(f"ALTER TABLE aer_store.{table} MODIFY SETTING {_MERGE_BOUND} = {_LARGEST_MERGE}")
