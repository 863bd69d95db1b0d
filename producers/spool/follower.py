"""Whether a live process is moving a spool folder into its store, so that waiting for delivery has a point."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aer.producers.private_files import make_file

_LOCK = "follower.lock"


@contextmanager
def following(folder: Path) -> Iterator[None]:
    """Says, for as long as the block and this process last, that the folder is followed."""
    with ExitStack() as held:
        with suppress(OSError):  # a full disk must not stop the one process that makes room
            fcntl.flock(held.enter_context(make_file(folder / _LOCK).open("rb")), fcntl.LOCK_SH)
        yield


def is_followed(folder: Path) -> bool:
    try:
        with (folder / _LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing alone would leave the lock with a forked child
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
