"""Puts off loading the SDK until it is used. This is all that `import aer` runs, so it imports nothing slow."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import RLock

TYPE_CHECKING = False

if TYPE_CHECKING:
    from types import ModuleType
    from typing import Never

    from aer.producers.sdk.recorder import Recorder

_loading = RLock()


def load_sdk() -> ModuleType:
    """Signals and forks wait meanwhile, since a handler or a child that records would find the SDK half loaded."""
    import signal

    handled = [number for number in signal.valid_signals() if callable(signal.getsignal(number))]
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    try:
        if "aer.facade" not in sys.modules:
            # Hooks run newest first. If logging's were newer, a fork would wait while holding a lock that we need.
            import logging  # noqa: F401

            os.register_at_fork(
                before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
            )
        with _loading:
            from aer import facade
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return facade


def flush(timeout: float = 5.0, **misspelt: Never) -> bool:
    """Makes what has been recorded survive a power cut, then waits up to `timeout` seconds for its delivery.

    True means that Kafka has it, if that is set; else the ClickHouse server, if that is set; else this machine's disk.
    False means that some of it is still only in the spool, or that an event was lost or refused since the last flush,
    with a warning that said why.
    """
    return (recorder := _recorder()) is None or recorder.flush(timeout, **misspelt)


def _recorder() -> Recorder | None:
    """None if nothing can have been recorded."""
    return getattr(sys.modules.get("aer.producers.sdk.recorder"), "recorder", None)


@atexit.register  # now, so that it comes after the agent's own exit handlers, which may record
def _at_exit() -> None:
    if (recorder := _recorder()) is not None:
        recorder.at_exit()
