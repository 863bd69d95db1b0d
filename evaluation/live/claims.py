"""What the watchers of one evaluator in one home share: who is scoring which run, what is done, and what it cost.

The store has the scores. This covers the time until they reach it, and the runs to which a scorer did not apply.
It holds digests and no ids, so an erasure leaves nothing here.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aer.evaluation.live.sample import HORIZON_DAYS
from aer.producers.private_files import make_file
from aer.producers.sqlite_file import SqliteFile
from aer.schemas.digests import sha256
from aer.schemas.fields import DAY, now

_FIRST_FORMAT = """
CREATE TABLE IF NOT EXISTS done (run INTEGER PRIMARY KEY, version TEXT, scored INTEGER, day INTEGER);
CREATE TABLE IF NOT EXISTS spent (day INTEGER PRIMARY KEY, usd REAL);
PRAGMA user_version = 1;
"""


class Claims:
    """The claims, finished runs and daily spending of the watchers called `name`."""

    def __init__(self, home: Path, name: str) -> None:
        path = home / "watchers" / f"{sha256(name)[:24]}.sqlite"
        advice = "Delete it; today's spending is then forgotten."
        self._file = SqliteFile(path, [_FIRST_FORMAT], name="the watchers' file", if_damaged=advice, timeout=60)
        self._locks = make_file(path.with_suffix(".lock")).open("ab")

    @contextmanager
    def claim(self, run_id: str) -> Iterator[bool]:
        """Claims a run for this process.

        False if another process has the run. A claim goes with its process, however that ends.
        """
        try:
            fcntl.lockf(self._locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _number(run_id))
        except (BlockingIOError, PermissionError):
            yield False
            return
        try:
            yield True
        finally:
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, _number(run_id))

    def is_done(self, run_id: str, scored_by: str | None = None) -> bool:
        """Whether it has been tried at all, or else scored by the given version."""
        found = self._run("SELECT version, scored FROM done WHERE run = ?", _number(run_id))
        return bool(found) if scored_by is None else found == [(scored_by, 1)]

    def mark(self, run_id: str, version: str, *, scored: bool) -> None:
        self._run("INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?)", _number(run_id), version, scored, _today())

    def forget_old(self) -> None:
        self._run("DELETE FROM done WHERE day < ?", _today() - HORIZON_DAYS - 1)

    def spent_today(self) -> float:
        return self._run("SELECT total(usd) FROM spent WHERE day = ?", _today())[0][0]  # type: ignore[return-value]

    def charge(self, usd: float) -> None:
        if usd:
            self._run("INSERT INTO spent VALUES (?1, ?2) ON CONFLICT (day) DO UPDATE SET usd = usd + ?2", _today(), usd)

    def close(self) -> None:
        self._file.close()
        self._locks.close()

    def _run(self, sql: str, *values: object) -> list[tuple[object, ...]]:
        with self._file.writing() as db:
            return db.execute(sql, values).fetchall()


def _number(run_id: str) -> int:
    return int(sha256(run_id)[:15], 16)


def _today() -> int:
    return now() // DAY
