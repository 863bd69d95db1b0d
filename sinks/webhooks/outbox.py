"""The outbox: takes each alert once, and keeps it until every route that wants it has had it."""

import threading
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from itertools import filterfalse
from pathlib import Path
from sqlite3 import Connection

from aer.schemas.digests import derived_id, sha256
from aer.schemas.fields import DAY, now
from aer.schemas.monitoring import Alert
from aer.sinks.webhooks import cooldowns, delivery_log, waiting
from aer.sinks.webhooks.database import open_database
from aer.sinks.webhooks.messages import Message
from aer.sinks.webhooks.routes import Route, distinct

_TOO_OLD = DAY
_REMEMBERED_FOR = 2 * DAY  # longer than _TOO_OLD, so an alert that is forgotten is also too old to be taken again
_ANYTHING_OVERDUE = """
    SELECT 1 FROM cooldowns WHERE ends <= :at UNION ALL SELECT 1 FROM messages WHERE expires <= :at LIMIT 1
"""


class Outbox:
    """Queues alerts for their routes, on disk.

    Threads may share one, and processes may share its file. Whatever cannot use the file raises Outage.
    """

    def __init__(self, path: Path, routes: Sequence[Route], clock: Callable[[], int] = now) -> None:
        self.routes = distinct(routes)
        self.clock = clock
        self.database = open_database(path)
        self.arrivals = {route.name: threading.Event() for route in self.routes}

    def add(self, alerts: Iterable[Alert], only: Route | None = None) -> None:
        """Queues alerts durably. For two days, adding the same firing or resolution for a route again does nothing."""
        at, routes = self.clock(), self.routes if only is None else [only]
        wanted = [alert for alert in alerts if any(route.wants(alert) for route in routes)]
        firings = [alert for alert in wanted if alert.resolved_at is None and _pages(alert, at)]
        resolutions = [alert for alert in wanted if alert.resolved_at is not None]
        if not firings and not resolutions:
            return
        with self.database.writing() as db:
            self._advance(db, at)
            for alert in filterfalse(partial(_is_erased, db), firings + resolutions):
                for route in routes:
                    self._take(db, route, alert, at)
            for route in self.routes:
                waiting.shed_overflow(db, route.name, at)
        for arrival in self.arrivals.values():
            arrival.set()

    def erase(self, digests: Set[str]) -> None:
        """Drops the alerts of the investigations and runs with these digests, both waiting and yet to come.

        A group keeps its other examples.
        """
        with self.database.writing() as db:
            if db.executemany("INSERT OR IGNORE INTO erased VALUES (?)", zip(digests)).rowcount <= 0:
                return
            is_erased = partial(_is_erased, db)
            for table in ("messages", "cooldowns"):
                for row, text in db.execute(f"SELECT rowid, message FROM {table} WHERE message NOT NULL").fetchall():
                    if not (rest := (message := Message.model_validate_json(text)).without(is_erased)):
                        db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))
                    elif rest != message:
                        changes = (rest.count, rest.model_dump_json(), row)
                        db.execute(f"UPDATE {table} SET count = ?, message = ? WHERE rowid = ?", changes)
        self.database.scrub()

    def backlog(self) -> delivery_log.Backlog:
        with self.database.reading() as db:
            return delivery_log.read_backlog(db, self.clock())

    def catch_up(self) -> None:
        """Releases the groups whose cool-down has ended, and gives up on what has waited too long."""
        at = self.clock()
        with self.database.reading() as db:
            overdue = db.execute(_ANYTHING_OVERDUE, {"at": at}).fetchone()
        if overdue:
            with self.database.writing() as db:
                self._advance(db, at)

    def close(self) -> None:
        self.database.close()

    def _advance(self, db: Connection, at: int) -> None:
        cooldowns.release(db, at)
        waiting.expire(db, at)
        delivery_log.forget_old(db, at)
        db.execute("DELETE FROM seen WHERE at <= ?", (at - _REMEMBERED_FOR,))

    def _take(self, db: Connection, route: Route, alert: Alert, at: int) -> None:
        resolved = alert.resolved_at is not None
        if resolved:
            waiting.stop_repeating(db, route.name, alert.alert_id)  # even one that pages no one ends the firing
            if not _pages(alert, at):
                return
            _is_new(db, route, alert, False, at)  # a firing that comes after its resolution would never be resolved
        if not route.wants(alert) or not _is_new(db, route, alert, resolved, at):
            return
        # A fleet alert is never grouped: its resolution has to name a firing that the receiver has seen.
        fleet = alert.run_id is None
        if fleet or resolved or not cooldowns.hold(db, route, alert, at):
            repeated = fleet and route.format == "alertmanager"
            waiting.put(db, route.name, Message.about(alert, route.name), at, repeated=repeated)


def _pages(alert: Alert, at: int) -> bool:
    return not alert.silent and at - (alert.raised_at if alert.resolved_at is None else alert.resolved_at) <= _TOO_OLD


def _is_erased(db: Connection, alert: Alert) -> bool:
    digests = [one and sha256(one) for one in (alert.investigation_id, alert.run_id)]
    return db.execute("SELECT 1 FROM erased WHERE digest IN (?, ?)", digests).fetchone() is not None


def _is_new(db: Connection, route: Route, alert: Alert, resolved: bool, at: int) -> bool:
    mark = derived_id(route.name, alert.alert_id, resolved)
    return db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (mark, at)).rowcount > 0
