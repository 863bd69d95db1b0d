"""Waiting out an outage, for the long-running consumers."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_when_event_set, wait_exponential

from aer.schemas.errors import Outage

log = logging.getLogger("aer")
T = TypeVar("T")


def retry_outages(work: Callable[[], T], stop: threading.Event) -> T:
    """Repeats `work` until it raises no `Outage`. Once `stop` is set, the `Outage` is passed on."""

    def announce(attempt: RetryCallState) -> None:
        log.warning(
            "%s; trying again in %.0f s", attempt.outcome and attempt.outcome.exception(), attempt.upcoming_sleep
        )

    def pause(seconds: float) -> None:
        stop.wait(seconds)

    return Retrying(
        retry=retry_if_exception_type(Outage),
        wait=wait_exponential(max=10),
        stop=stop_when_event_set(stop),
        before_sleep=announce,
        sleep=pause,
        reraise=True,
    )(work)
