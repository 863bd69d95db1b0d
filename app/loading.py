"""Puts off loading the SDK until it is used. This is all that `import aer` runs, so it imports nothing slow."""

from __future__ import annotations

import atexit
import os
from _thread import RLock

from aer.producers import wiring

TYPE_CHECKING = False

if TYPE_CHECKING:
    from types import ModuleType
    from typing import Never

_loading = RLock()
_forks_wait = False


def load_sdk() -> ModuleType:
    """Imports the facade. Signals and forks wait meanwhile, or a handler or child would find the SDK half loaded."""
    global _forks_wait
    import signal

    handled = [number for number in signal.valid_signals() if callable(signal.getsignal(number))]
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    try:
        if not _forks_wait:
            # Hooks run newest first. If logging's were newer, a fork would wait while holding a lock that we need.
            import logging  # noqa: F401

            os.register_at_fork(
                before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
            )
            _forks_wait = True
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
    return wiring.flush is None or wiring.flush(timeout, **misspelt)


@atexit.register  # now, so that it comes after the agent's own exit handlers, which may record
def _at_exit() -> None:
    if wiring.at_exit is not None:
        wiring.at_exit()


wiring.configure = lambda: load_sdk().configure()
wiring.sql = lambda *query: load_sdk().sql(*query)
