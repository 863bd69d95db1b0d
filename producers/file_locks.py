"""Locks between processes. Unlike a lease, a file's lock is free as soon as its holder dies."""

import fcntl
from typing import IO, Any


def try_lock(file: int | IO[Any]) -> bool:
    """Takes an open file's exclusive lock without waiting. Returns False if another has it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
