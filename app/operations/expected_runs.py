"""What an import knows of the runs that are on their way to the store."""

import json
import sqlite3
from collections.abc import Iterable

from aer.schemas.errors import Halt
from aer.schemas.events import Event, Started
from aer.sinks.clickhouse.writer import Known

_TABLE = """
CREATE TABLE events (run_id, event_id, hash, writer, source_digest, own, PRIMARY KEY (run_id, event_id)) WITHOUT ROWID
"""


class ExpectedRuns:
    """The events that an import has sent or seen in flight.

    They are kept in a temporary file, so that memory does not grow with the size of an import.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute(_TABLE)

    def add(self, event: Event, *, own: bool) -> None:
        """Notes an event. `own` is for one of a run that this import has sent whole."""
        writer = None if event.seq is None else json.dumps(event.writer)
        digest = event.payload.source_digest if isinstance(event.payload, Started) else None
        row = (event.run_id or "", event.event_id, event.hash, writer, digest, own)
        try:
            self._db.execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            advice = "set TMPDIR to a folder with free space, and import again"
            raise Halt(f"the import's list of runs could not be written ({error}); {advice}") from error

    def about(self, run_ids: Iterable[str | None]) -> Known:
        known = Known({}, {}, set())
        for run_id in run_ids:
            rows = self._db.execute("SELECT event_id, hash, writer FROM events WHERE run_id = ?", (run_id or "",))
            for event_id, digest, writer in rows:
                known.hashes[event_id] = digest
                if writer is not None:
                    known.writers[run_id] = tuple(json.loads(writer))
        return known

    def has(self, run_id: str, source_digest: str | None, *, own: bool = False) -> bool:
        """Whether a run with this id was read from this record; with `own`, by this import."""
        sql = "SELECT 1 FROM events WHERE run_id = ? AND source_digest = ? AND own >= ?"
        return self._db.execute(sql, (run_id, source_digest, own)).fetchone() is not None

    def close(self) -> None:
        self._db.close()
