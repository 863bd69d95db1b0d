"""Storms: for each route, agent and rule, one alert goes at once and the rest go together."""

from sqlite3 import Connection

from aer.schemas.digests import derived_id
from aer.schemas.fields import SECOND
from aer.schemas.monitoring import Alert
from aer.sinks.webhooks import waiting
from aer.sinks.webhooks.messages import Message
from aer.sinks.webhooks.routes import Route


def hold(db: Connection, route: Route, alert: Alert, at: int) -> bool:
    """Adds an alert to its group, if a cool-down is running.

    True if the alert joined a group. Otherwise it is the caller's to send, and a cool-down has begun.
    """
    if route.cooldown == 0:
        return False
    key = derived_id(route.name, alert.agent, alert.rule)
    row = db.execute("SELECT message FROM cooldowns WHERE key = ?", (key,)).fetchone()
    if row is None:
        length = round(route.cooldown * SECOND)
        db.execute("INSERT INTO cooldowns VALUES (?, ?, ?, ?, 0, NULL)", (key, route.name, length, at + length))
        return False
    if row[0] is None:
        group = Message.about(alert, route.name, grouped=True)
    else:
        group = Message.model_validate_json(row[0]).joined_by(alert)
    db.execute("UPDATE cooldowns SET count = ?, message = ? WHERE key = ?", (group.count, group.model_dump_json(), key))
    return True


def release(db: Connection, at: int) -> None:
    """Releases the groups whose cool-down has ended.

    A group starts the next cool-down, so a long storm costs one message for each. A quiet one ends the storm.
    """
    ended = db.execute("SELECT route, ends, message FROM cooldowns WHERE ends <= ? AND count > 0 ORDER BY ends", (at,))
    for route, ends, message in ended.fetchall():
        waiting.put(db, route, Message.model_validate_json(message), ends)
    db.execute("DELETE FROM cooldowns WHERE ends <= :at AND (count = 0 OR ends + length <= :at)", {"at": at})
    db.execute("UPDATE cooldowns SET ends = ends + length, count = 0, message = NULL WHERE ends <= ?", (at,))
