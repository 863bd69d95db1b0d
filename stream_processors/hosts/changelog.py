"""A stage's state for one partition: kept in the same partition of a compacted topic, and read from a local copy.

The copy is a nameless SQLite file. An ended run leaves a state for days, so in memory they would outgrow any worker.

Faust's own tables are not used. Their changelog writes cannot be awaited, a failed one is only
logged, they cannot be written when no event is current, and they recover one message at a time.
"""

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.publisher import Outgoing
from aer.schemas.errors import Halt
from aer.schemas.topics import Topic
from aer.stream_processors.stage import UNREADABLE_ADVICE, AnyStage, Saved, parse_state, save_state
from aer.stream_processors.stages.tombstones import NEVER

# A value is this prefix (format, position reached in the source), then the state as JSON.
_PREFIX = struct.Struct("<Bq")
_FORMAT = 1
_OFFSET_BITS = 48
_HOUR_MS = 3_600_000
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -512;
CREATE TABLE state (key TEXT PRIMARY KEY, position INTEGER, due INTEGER, state BLOB);
CREATE INDEX by_due ON state (due);
"""
# A lower position comes from a worker that had lost the partition and did not know yet.
_PUT = """
INSERT INTO state VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (key) DO UPDATE SET position = ?2, due = ?3, state = ?4 WHERE ?2 >= position
"""
_DELETE = "DELETE FROM state WHERE key = ?"


def changelog_topic(stage: AnyStage | type[AnyStage]) -> Topic:
    # The lag keeps a current value from being compacted away beneath a stale one; see `replay`.
    config = {"cleanup.policy": "compact", "min.compaction.lag.ms": str(_HOUR_MS), "segment.ms": str(6 * _HOUR_MS)}
    return Topic(f"{stage.name}-changelog", config)


def position_of(offset: int, predecessors: int) -> int:
    """An offset that goes on growing when the source is made again, given how many topics had its name before."""
    return predecessors << _OFFSET_BITS | offset


def _is_readable(value: bytes) -> bool:
    return len(value) >= _PREFIX.size and value[0] == _FORMAT


class PartitionState:
    def __init__(self, stage: AnyStage, partition: int) -> None:
        self.stage = stage
        self.topic = changelog_topic(stage)
        self.partition = partition
        self.restored_to = 0
        self.position = 0
        self.unsaved: dict[str, Any] = {}
        self._unreadable: set[str] = set()
        # One transaction that never ends: pages go to the file only when the cache is full.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def replay(self, offset: int, key: str, value: bytes | None) -> None:
        self.restored_to = offset + 1
        self._unreadable.discard(key)
        if value is None:
            self._db.execute(_DELETE, (key,))
        elif not _is_readable(value):
            self._unreadable.add(key)  # no matter, if a rebuild has written over it since
        else:
            _, position = _PREFIX.unpack_from(value)
            self._db.execute(_PUT, (key, position, None, value[_PREFIX.size :]))
            self.position = max(self.position, position)

    def set_timers(self) -> None:
        """Due times are not in the changelog, because the settings that they follow from may have changed."""
        if self._unreadable:
            raise Halt(f"{self.topic.suffix} holds state in an unknown format. {UNREADABLE_ADVICE}")
        while untimed := self._db.execute("SELECT key, state FROM state WHERE due IS NULL LIMIT 100").fetchall():
            dues = [(self.stage.due(parse_state(self.stage, key, state)), key) for key, state in untimed]
            self._db.executemany("UPDATE state SET due = ? WHERE key = ?", ((min(d, NEVER), key) for d, key in dues))

    def load(self, key: str) -> Any:
        if key in self.unsaved:
            return self.unsaved[key]
        row = self._db.execute("SELECT state FROM state WHERE key = ?", (key,)).fetchone()
        return row and parse_state(self.stage, key, row[0])

    def checkpoint(self, position: int) -> list[Outgoing]:
        """Saves what is unsaved, as of `position` in the source."""
        self.position = max(self.position, position)
        unsaved, self.unsaved = self.unsaved, {}
        return self.save({key: save_state(self.stage, state) for key, state in unsaved.items()})

    def overdue(self, now: int, limit: int) -> list[tuple[str, bytes]]:
        """The caller must save a change for each, which sets its next timer."""
        return self._db.execute(
            "SELECT key, state FROM state WHERE due <= ? ORDER BY due LIMIT ?", (now, limit)
        ).fetchall()

    def save(self, states: Mapping[str, Saved | None]) -> list[Outgoing]:
        """Updates the copy, and returns the changelog messages that must be acknowledged before the offset moves."""
        self._db.executemany(_DELETE, ((key,) for key, saved in states.items() if saved is None))
        kept = ((key, self.position, min(saved.due, NEVER), saved.state) for key, saved in states.items() if saved)
        self._db.executemany(_PUT, kept)
        prefix = _PREFIX.pack(_FORMAT, self.position)
        return [
            Outgoing(self.topic, key.encode(), prefix + saved.state if saved else None, None, self.partition)
            for key, saved in states.items()
        ]

    def everything(self) -> Iterator[Outgoing]:
        """The messages that would fill an empty changelog with this copy, as of its last checkpoint."""
        for key, position, state in self._db.execute("SELECT key, position, state FROM state"):
            yield Outgoing(self.topic, key.encode(), _PREFIX.pack(_FORMAT, position) + state, None, self.partition)

    def close(self) -> None:
        self._db.close()


def restore(cluster: Cluster, states: Sequence[PartitionState]) -> None:
    """Reads what has been written since each state's last restore, by this worker or by another."""
    for topic in {state.topic for state in states}:
        by_number = {state.partition: state for state in states if state.topic == topic}
        for message in cluster.read_to_end(topic, {number: state.restored_to for number, state in by_number.items()}):
            key = (message.key() or b"").decode()
            by_number[message.partition() or 0].replay(message.offset() or 0, key, message.value())
    for state in states:
        state.unsaved.clear()
        state.set_timers()


def replacement(cluster: Cluster, stage: AnyStage, states: Iterable[tuple[int, str, bytes]]) -> Iterator[Outgoing]:
    """The messages after which a changelog holds just `states`, each with its partition and key."""
    topic = changelog_topic(stage)
    positions = dict.fromkeys(range(cluster.partition_count(topic)), 0)
    old: set[tuple[int, bytes]] = set()
    for message in cluster.read_to_end(topic, dict(positions)):
        partition, value = message.partition() or 0, message.value() or b""
        old.add((partition, message.key() or b""))
        if _is_readable(value):
            positions[partition] = max(positions[partition], _PREFIX.unpack_from(value)[1])
    for partition, key, state in states:
        old.discard((partition, key.encode()))
        yield Outgoing(topic, key.encode(), _PREFIX.pack(_FORMAT, positions[partition]) + state, partition=partition)
    yield from (Outgoing(topic, name, None, partition=partition) for partition, name in old)
