"""Saying that a disk is full, and how to make room, in whichever words a library reported it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aer.config.settings import Settings
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.engine_folder import free_bytes

_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full|NOT_ENOUGH_SPACE")
_MAYBE_NO_ROOM = re.compile(r"disk I/O error|unable to open database file")  # SQLite, when it cannot make its log
_OF_THE_STORE = re.compile(r"NOT_ENOUGH_SPACE|on device: '.*/store'")  # it asks for its room before it writes
_NEARLY_FULL = 16 * 2**20


class FullDisk(Outage):
    """A write found no room. The message says which disk is full, and what to do."""


@contextmanager
def full_disk_explained(settings: Callable[[], Settings]) -> Iterator[None]:
    """Turns any error that a full disk caused into `FullDisk`. `settings` is called only then."""
    try:
        yield
    except Exception as error:
        said = str(error)
        if _NO_ROOM.search(said) or (_MAYBE_NO_ROOM.search(said) and _home_is_full(settings())):
            raise FullDisk(_explanation(settings(), said)) from error
        raise


def _explanation(settings: Settings, said: str) -> str:
    if settings.clickhouse and f"ClickHouse at {settings.clickhouse_address}" in said:
        return f"the disk of ClickHouse at {settings.clickhouse_address} is full. Give it more room, then run `aer gc`"
    if not (_home_is_full(settings) or _OF_THE_STORE.search(said)):
        return f"a disk or a quota is full: that of the output, of TMPDIR or of {settings.home}. Make room there"
    if settings.clickhouse:
        return f"the disk that has {settings.home} is full. Remove other files there; `aer ship` empties the spool"
    return (
        f"the disk that has {settings.home} is full. Remove other files there, or old runs with"
        " `aer gc --max-age AGE` or `aer gc --max-runs N`; --dry-run counts them first"
    )


def _home_is_full(settings: Settings) -> bool:
    return free_bytes(settings.home) < _NEARLY_FULL
