"""The outbox's SQLite file: its tables, in each of its formats."""

from pathlib import Path

from aer.producers.sqlite_file import SqliteFile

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


def open_database(path: Path) -> SqliteFile:
    advice = "Move it away to start an empty one; the alerts themselves are in the store."
    return SqliteFile(path, _MIGRATIONS, name="the alert outbox", if_damaged=advice, timeout=_BUSY_SECONDS)
