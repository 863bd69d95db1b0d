"""The outbox's SQLite file: its tables, its format version and its locks."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aer.producers.private_files import make_file
from aer.schemas.errors import Halt, Outage

_BUSY_SECONDS = 10
_FIRST_FORMAT = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE seen (key TEXT PRIMARY KEY, at INTEGER) WITHOUT ROWID;
CREATE INDEX seen_by_age ON seen (at);

-- One row for each route, agent and rule that is cooling down. message is the group so far, if there is one.
CREATE TABLE cooldowns (key TEXT PRIMARY KEY, route TEXT, length INTEGER, ends INTEGER, count INTEGER, message TEXT);
CREATE INDEX cooldowns_by_end ON cooldowns (ends);

-- fleet_id ties a resolution to its firing. A row stays after it is sent only to be repeated, for repeat_for.
CREATE TABLE messages (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE, route TEXT, fleet_id TEXT, count INTEGER, due INTEGER,
    expires INTEGER, repeat_for INTEGER, attempts INTEGER DEFAULT 0, sent INTEGER DEFAULT 0, message TEXT
);
CREATE INDEX messages_by_route ON messages (route, sent, position, due, fleet_id);
CREATE INDEX messages_by_fleet_id ON messages (fleet_id, route) WHERE fleet_id IS NOT NULL;
CREATE INDEX messages_by_expiry ON messages (expires);

-- A route has a row from a failure until its next success.
CREATE TABLE troubles (route TEXT PRIMARY KEY, failures INTEGER, paused_until INTEGER, at INTEGER, error TEXT);
CREATE TABLE given_up (route TEXT, day INTEGER, count INTEGER, at INTEGER, error TEXT, PRIMARY KEY (route, day));
PRAGMA user_version = 1;
COMMIT;
"""
_SECOND_FORMAT = """
BEGIN IMMEDIATE;
-- The SHA-256 of each investigation and run that has been erased.
CREATE TABLE erased (digest TEXT PRIMARY KEY) WITHOUT ROWID;
PRAGMA user_version = 2;
COMMIT;
"""
_MIGRATIONS = (_FIRST_FORMAT, _SECOND_FORMAT)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        with self._failures():
            make_file(path)
            # SQLite does not wait for another process that is switching the same new file to WAL.
            with self._lock_file("open").open("a") as opening:
                fcntl.flock(opening, fcntl.LOCK_EX)
                self._db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
                try:
                    self._prepare()
                except BaseException:
                    self._db.close()
                    raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failures():
            self._db.execute("BEGIN")
            with self._db:
                yield self._db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failures():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextmanager
    def turn(self, name: str) -> Iterator[bool]:
        """Tries to take a named lock across processes, and gives whether it did.

        Unlike a lease, it is free as soon as its holder dies.
        """
        with self._failures(), self._lock_file(name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                ours = False
            else:
                ours = True
            yield ours

    def scrub(self) -> None:
        """Removes deleted rows from the database's files.

        Old copies of deleted rows are in the log, and in the gaps that SQLite leaves when it moves rows.
        """
        with self._lock, self._failures():
            self._db.execute("VACUUM")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _prepare(self) -> None:
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(_MIGRATIONS):
            raise Halt(f"{self._path} has format {version}, from a newer aer. Upgrade aer to read it.")
        self._db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608"
        )
        for migration in _MIGRATIONS[version:]:
            self._db.executescript(migration)

    def _lock_file(self, name: str) -> Path:
        return make_file(self._path.with_name(f"{self._path.name}.{name}.lock"))

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, OSError) as error:
            raise Outage(f"the alert outbox {self._path} cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            advice = "Move it away to start an empty one; the alerts themselves are in the store."
            raise Halt(f"the alert outbox {self._path} is damaged: {error}. {advice}") from error
