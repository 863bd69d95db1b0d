"""The webhooks that are waiting or were given up."""

from collections.abc import Iterator
from contextlib import closing

from aer.config.monitoring import open_outbox
from aer.config.settings import Settings
from aer.operations.status.measure import Measure


def in_outbox(settings: Settings) -> Iterator[Measure]:
    if outbox := open_outbox(settings):
        with closing(outbox):
            backlog = outbox.backlog()
        cooling = f"{backlog.cooling_down} more are held by a cool-down" if backlog.cooling_down else ""
        yield Measure("webhooks_waiting", backlog.waiting, backlog.last_error or cooling)
        yield Measure("webhooks_given_up", backlog.given_up, "in the last 7 days" if backlog.given_up else "")
