"""The messages that wait for a route: their order, their retries and when they are given up."""

import logging
from sqlite3 import Connection

from aer.producers.transport.http_retries import RetryPolicy
from aer.schemas.fields import DAY, SECOND
from aer.sinks.webhooks import delivery_log
from aer.sinks.webhooks.messages import MINUTE, Message

MAX_WAITING = 10_000
_GIVE_UP_AFTER = DAY
_TRY_AGAIN = {*range(100, 200), 408, 425, 429, *range(500, 1000)}
MESSAGE_RETRIES = RetryPolicy(_TRY_AGAIN, first_wait=1, longest_wait=300, longest_retry_after=3_600)
_ROUTE_PAUSES = MESSAGE_RETRIES._replace(first_wait=0.5, longest_wait=30)

# Alertmanager forgets its alerts when it restarts, so it asks clients to repeat firings and recent resolutions.
_REPEAT_EVERY = MINUTE
_REPEAT_FIRING_FOR = 30 * DAY
_REPEAT_RESOLUTION_FOR = 5 * MINUTE

_NEXT = """
    SELECT message FROM messages AS this
    WHERE route = :route AND due <= :at AND NOT EXISTS (
        SELECT 1 FROM messages INDEXED BY messages_by_fleet_id
        WHERE fleet_id = this.fleet_id AND route = :route AND position < this.position
    )
    ORDER BY sent, position LIMIT 1
"""

log = logging.getLogger("aer")


def put(db: Connection, route: str, message: Message, at: int, *, repeated: bool = False) -> None:
    first = message.alerts[0]
    fleet_id = first.alert_id if first.run_id is None else None
    repeat_for = _REPEAT_RESOLUTION_FOR if message.kind == "resolved" else _REPEAT_FIRING_FOR
    times = (0, at + _GIVE_UP_AFTER, repeat_for if repeated else 0)  # due at 0: a clock set back must not delay it
    db.execute(
        "INSERT OR IGNORE INTO messages (id, route, fleet_id, count, due, expires, repeat_for, message)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (message.id, route, fleet_id, message.count, *times, message.model_dump_json()),
    )


def stop_repeating(db: Connection, route: str, fleet_id: str) -> None:
    firing = (route, fleet_id, _REPEAT_FIRING_FOR)
    db.execute("DELETE FROM messages WHERE route = ? AND fleet_id = ? AND repeat_for = ? AND sent", firing)
    db.execute("UPDATE messages SET repeat_for = 0 WHERE route = ? AND fleet_id = ? AND repeat_for = ?", firing)


def next_due(db: Connection, route: str, at: int) -> Message | None:
    """The oldest message that is due. A resolution is not due while its firing waits."""
    if db.execute("SELECT 1 FROM troubles WHERE route = ? AND paused_until > ?", (route, at)).fetchone():
        return None
    row = db.execute(_NEXT, {"route": route, "at": at}).fetchone()
    return Message.model_validate_json(row[0]) if row else None


def delivered(db: Connection, route: str, message: Message, at: int) -> None:
    delivery_log.note_answer(db, route)
    db.execute("DELETE FROM messages WHERE id = ? AND repeat_for = 0", (message.id,))
    db.execute(
        "UPDATE messages SET expires = CASE WHEN sent THEN expires ELSE ? + repeat_for END,"
        " sent = 1, attempts = 0, due = ? WHERE id = ?",
        (at, at + _REPEAT_EVERY, message.id),
    )


def failed(db: Connection, route: str, message: Message, error: str, at: int, retry_after: float = 0.0) -> None:
    """Schedules the message's retry, and pauses its route.

    The route pauses for less time than the message, so one that the receiver chokes on lets the others by.
    """
    attempts = int(db.execute("SELECT total(attempts) FROM messages WHERE id = ?", (message.id,)).fetchone()[0])
    failures = delivery_log.failures(db, route)
    if failures == 0:
        log.warning("Route %s failed, and will be tried again: %s", route, error)
    delivery_log.note_failure(db, route, error, at, int(_ROUTE_PAUSES.wait(failures, retry_after) * SECOND))
    due = at + int(MESSAGE_RETRIES.wait(attempts) * SECOND)
    db.execute("UPDATE messages SET attempts = attempts + 1, due = ? WHERE id = ?", (due, message.id))


def refused(db: Connection, route: str, message: Message, error: str, at: int) -> None:
    if db.execute("DELETE FROM messages WHERE id = ? AND NOT sent", (message.id,)).rowcount:
        delivery_log.note_answer(db, route)
        delivery_log.note_given_up(db, route, message.count, error, at)
    else:  # a repeat of something that was accepted before
        failed(db, route, message, error, at)


def shed_overflow(db: Connection, route: str, at: int) -> None:
    """Gives up the oldest messages beyond `MAX_WAITING`. Fleet alerts are few and must keep their pairs, so stay."""
    sheddable = "FROM messages WHERE route = ? AND sent = 0 AND fleet_id IS NULL"
    edge = db.execute(f"SELECT position {sheddable} ORDER BY position DESC LIMIT 1 OFFSET ?", (route, MAX_WAITING))
    if row := edge.fetchone():
        count = db.execute(f"SELECT sum(count) {sheddable} AND position <= ?", (route, row[0])).fetchone()[0]
        db.execute(f"DELETE {sheddable} AND position <= ?", (route, row[0]))
        delivery_log.note_given_up(db, route, count, f"more than {MAX_WAITING:,} messages were waiting", at)


def expire(db: Connection, at: int) -> None:
    unsent = """
        SELECT route, sum(count), (SELECT error FROM troubles WHERE route = messages.route)
        FROM messages INDEXED BY messages_by_expiry WHERE expires <= ? AND NOT sent GROUP BY route
    """
    for route, count, error in db.execute(unsent, (at,)).fetchall():
        reason = error or "the route was removed, or neither `aer serve` nor `aer sink` was running"
        delivery_log.note_given_up(db, route, count, f"not delivered within a day ({reason})", at)
    unresolved = "SELECT route, fleet_id FROM messages WHERE expires <= ? AND sent AND repeat_for = ?"
    for route, fleet_id in db.execute(unresolved, (at, _REPEAT_FIRING_FOR)).fetchall():
        log.warning("Route %s stops repeating alert %r, which has not resolved in 30 days.", route, fleet_id)
    db.execute("DELETE FROM messages WHERE expires <= ?", (at,))
