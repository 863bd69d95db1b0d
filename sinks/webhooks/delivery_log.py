"""The account of what went wrong: each route's present trouble, and the alerts that were given up."""

import logging
from dataclasses import dataclass
from sqlite3 import Connection

from aer.schemas.fields import DAY

_KEPT_FOR = 7 * DAY

log = logging.getLogger("aer")


@dataclass(frozen=True)
class Backlog:
    """Alerts, counted once for each route. given_up covers the last seven days.

    last_error is why a route is failing now, or else why an alert was last given up.
    """

    waiting: int
    cooling_down: int
    given_up: int
    last_error: str | None


def read_backlog(db: Connection, at: int) -> Backlog:
    query = """
        SELECT (SELECT total(count) FROM messages WHERE NOT sent)
                 + (SELECT total(count) FROM cooldowns WHERE ends <= :at),
               (SELECT total(count) FROM cooldowns WHERE ends > :at),
               (SELECT total(count) FROM given_up WHERE at > :since),
               coalesce((SELECT 'route ' || route || ': ' || error FROM troubles WHERE at > :since ORDER BY at DESC),
                        (SELECT 'route ' || route || ': ' || error FROM given_up WHERE at > :since ORDER BY at DESC))
    """
    waiting, cooling_down, given_up, error = db.execute(query, {"at": at, "since": at - _KEPT_FOR}).fetchone()
    return Backlog(int(waiting), int(cooling_down), int(given_up), error)


def failures(db: Connection, route: str) -> int:
    """How many attempts in a row have failed."""
    return int(db.execute("SELECT total(failures) FROM troubles WHERE route = ?", (route,)).fetchone()[0])


def note_failure(db: Connection, route: str, error: str, at: int, pause: int) -> None:
    row = (route, failures(db, route) + 1, at + pause, at, error)
    db.execute("INSERT OR REPLACE INTO troubles VALUES (?, ?, ?, ?, ?)", row)


def note_unusable(db: Connection, route: str, error: str, at: int) -> None:
    """Records that a route cannot be used. It is not paused, because another process may have what this one lacks."""
    update = "ON CONFLICT DO UPDATE SET at = excluded.at, error = excluded.error"
    db.execute(f"INSERT INTO troubles VALUES (?, 0, 0, ?, ?) {update}", (route, at, error))


def note_usable(db: Connection, route: str) -> None:
    db.execute("DELETE FROM troubles WHERE route = ? AND failures = 0", (route,))


def note_answer(db: Connection, route: str) -> None:
    db.execute("DELETE FROM troubles WHERE route = ?", (route,))


def note_given_up(db: Connection, route: str, count: int, error: str, at: int) -> None:
    update = "ON CONFLICT DO UPDATE SET count = count + excluded.count, at = excluded.at, error = excluded.error"
    db.execute(f"INSERT INTO given_up VALUES (?, ?, ?, ?, ?) {update}", (route, at // DAY, count, at, error))
    log.error("Route %s gave up on %d alert(s): %s. `aer alerts` still lists them.", route, count, error)


def forget_old(db: Connection, at: int) -> None:
    db.execute("DELETE FROM troubles WHERE at <= ?", (at - _KEPT_FOR,))
    db.execute("DELETE FROM given_up WHERE at <= ?", (at - _KEPT_FOR,))
