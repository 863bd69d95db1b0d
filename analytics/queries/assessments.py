"""Which run an id means, what stands for it, and what was given to ids that mean none."""

from collections.abc import Iterable
from typing import NamedTuple

from aer.analytics.queries.runs import Row
from aer.schemas.events import Assessment
from aer.schemas.fields import MAX_NAME_CHARS
from aer.sinks.clickhouse.assessment_lookups import EVENTS_OF_RUNS, STANDING_OF_RUNS
from aer.sinks.clickhouse.results import Reader, in_chunks

FROM_REVIEW = '{"via":"review"}'
"""The attributes of a mark that was made through the web app or its API."""

_BY_RUN = "SELECT run_id, 1, run_id FROM runs WHERE run_id IN {ids:Array(String)}"
_BY_INVESTIGATION = """
SELECT investigation_id, count(), any(run_id) FROM (
    SELECT investigation_id, run_id, (origin = 'replay', parent_run_id IS NOT NULL) AS precedence FROM runs
    WHERE investigation_id IN {ids:Array(String)}
    QUALIFY precedence = min(precedence) OVER (PARTITION BY investigation_id)
) GROUP BY investigation_id"""
_LATEST = f"""
SELECT run_id, JSONExtractString(body, 'name') AS name, JSONExtractString(body, 'assessor') AS assessor,
    if(JSONExtractBool(body, 'withdrawn'), NULL, JSONExtractFloat(body, 'value')),
    JSONExtract(body, 'reason', 'Nullable(String)'), toUnixTimestamp64Micro(time)
FROM {EVENTS_OF_RUNS} ORDER BY time DESC NULLS LAST, event_id DESC LIMIT 1 BY run_id, name, assessor"""
_UNMATCHED = f"""
SELECT name, value, assessor, reason, time, unmatched FROM {STANDING_OF_RUNS}
WHERE unmatched IS NOT NULL ORDER BY time, name, assessor"""

Subject = tuple[str, str, str]
"""A run id, a name and an assessor: what a later assessment must share to replace an earlier."""


class Mark(NamedTuple):
    """An assessor's latest assessment of a run under one name. A withdrawal has no value."""

    value: float | None = None
    reason: str | None = None
    time: int | None = None

    def time_after(self, now: int) -> int:
        """The time to give a mark that replaces this one: later, even if this one came from a clock that runs ahead."""
        return max(now, (self.time or 0) + 1)

    def continued(self, new: Assessment) -> Assessment:
        """The new assessment, with this mark's reason if it gives the same value and no reason of its own."""
        keeps = new.reason is None and not new.withdrawn and new.value == self.value
        return new.model_copy(update={"reason": self.reason}) if keeps else new


def runs_meant(store: Reader, identifiers: Iterable[str]) -> dict[str, tuple[int, str]]:
    """How many runs each whole id could mean, and one of them. An investigation's top-level runs come first."""
    wanted = {one for one in identifiers if len(one) <= MAX_NAME_CHARS}
    found: dict[str, tuple[int, str]] = {}
    for query in (_BY_RUN, _BY_INVESTIGATION):
        for chunk in in_chunks(wanted - found.keys()):
            found |= {name: (count, run_id) for name, count, run_id in store.query(query, {"ids": chunk}).rows}
    return found


def latest_marks(store: Reader, run_ids: Iterable[str]) -> dict[Subject, Mark]:
    rows = (row for chunk in in_chunks(run_ids) for row in store.query(_LATEST, {"ids": chunk}).rows)
    return {(run_id, name, assessor): Mark(*said) for run_id, name, assessor, *said in rows}


def unmatched_assessments(store: Reader, identifier: str) -> list[Row]:
    """The assessments that were given this id, and apply to no run."""
    return store.query(_UNMATCHED, {"ids": [identifier]}).records()


def count_unmatched(store: Reader) -> list[tuple[str, int, str]]:
    """For assessments and for preferences: the view, how many name nothing that is stored, and a query for them."""
    found = []
    for view in ("assessments", "preferences"):
        rows = f"FROM {view} WHERE unmatched IS NOT NULL"
        found.append((view, store.query(f"SELECT count() {rows}").rows[0][0], f"SELECT * {rows}"))
    return found
