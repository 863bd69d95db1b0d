"""Alert delivery: routes, a durable outbox that groups storms, and the loop that sends from it."""

from aer.sinks.webhooks.delivery_log import Backlog
from aer.sinks.webhooks.outbox import Outbox
from aer.sinks.webhooks.routes import Route, Routes
from aer.sinks.webhooks.sending import deliver

__all__ = ["Backlog", "Outbox", "Route", "Routes", "deliver"]
