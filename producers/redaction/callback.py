"""Runs the user's own redaction function, which may do anything."""

import inspect
import logging
import threading
from collections import Counter
from collections.abc import Callable

from aer.producers.values import clean

log = logging.getLogger("aer")


class CallbackFailed(Exception):
    """The user's redaction callback failed, so the text must be withheld."""


class _Calling(threading.local):
    active = False
    recorded = False


_calling = _Calling()
_failures: Counter[str] = Counter()


def recording_from_callback() -> bool:
    """Whether this thread is inside the user's redaction callback.

    Asked for each new event. Giving such an event's text to the callback could go on for ever.
    """
    if _calling.active:
        _calling.recorded = True
    return _calling.active


def call(callback: Callable[[str], object], text: str) -> str:
    _calling.active, _calling.recorded = True, False
    try:
        result = callback(text)
    except (KeyboardInterrupt, SystemExit):  # most likely from a signal, which is the agent's to handle
        raise
    except BaseException as error:
        fault = f"raised {type(error).__name__}"  # its message may quote the text
    else:
        if isinstance(result, str) and not _calling.recorded:
            return clean(result)
        if inspect.iscoroutine(result):
            result.close()
        fault = "recorded an event" if _calling.recorded else f"returned {type(result).__name__}, not str"
    finally:
        _calling.active = False
    # Not a mistake to report: in strict mode that would raise, and cost the event.
    _failures[fault] += 1
    if str(count := _failures[fault]).rstrip("0") == "1":
        times = f" ({count} times so far)" if count > 1 else ""
        log.warning("aer: a text was withheld, because redact_callback %s%s", fault, times)
    raise CallbackFailed(fault)
