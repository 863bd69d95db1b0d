"""The preferences that stand, and the pairs of texts that they make."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aer.analytics.queries.runs import RunFilter
from aer.evaluation.preferences.pairs import Pair, Winner
from aer.schemas.digests import sha256
from aer.schemas.events import Event, Preference
from aer.sinks.clickhouse.results import Reader

_EVERY_RUN = RunFilter()
# One assessor's latest for a pair, whichever way round. The view itself keeps every comparison.
_STANDING = """
SELECT * EXCEPT unmatched FROM preferences
ORDER BY time DESC NULLS LAST, preference_id DESC
LIMIT 1 BY assessor, least(artifact_a, artifact_b), greatest(artifact_a, artifact_b)
"""
# A preference without both of its texts makes no pair. Nor does an id that runs have used for different texts.
_PAIRS = f"""
WITH texts AS (
    SELECT
        artifact_id, any(content) AS text, min(task) AS asked, min(investigation_id) AS investigation,
        groupUniqArray(investigation_id) AS investigations,
        min(nullIf(JSONExtractString(ifNull(attributes, ''), 'aer.group'), '')) AS grouped
    FROM artifacts
    WHERE artifact_id IN (SELECT arrayJoin([artifact_a, artifact_b]) FROM preferences) AND {{of_runs}}
    GROUP BY artifact_id
    HAVING uniqExact(content) = 1
)
SELECT
    coalesce(p.task, x.asked, y.asked, '') AS task, x.text AS a, y.text AS b, p.winner AS winner, p.reason AS reason,
    coalesce(x.grouped, y.grouped) AS `group`, p.assessor AS assessor, x.investigation AS investigation_id,
    arrayConcat(x.investigations, y.investigations) AS investigations
FROM ({_STANDING}) AS p
JOIN texts AS x ON x.artifact_id = p.artifact_a
JOIN texts AS y ON y.artifact_id = p.artifact_b
ORDER BY p.time NULLS FIRST, task, p.preference_id
"""
_JUDGEMENTS = """
SELECT ifNull(toUnixTimestamp64Micro(time), -1), preference_id, assessor, artifact_a, artifact_b, winner, reason
FROM preferences
"""


class Judgement(NamedTuple):
    """A preference without its texts. A later one sorts later; an unknown time is -1."""

    time: int
    preference_id: str
    assessor: str
    artifact_a: str
    artifact_b: str
    winner: Winner
    reason: str | None = None

    @property
    def subject(self) -> tuple[str, ...]:
        """What a later judgement must share to replace this one."""
        return self.assessor, *sorted((self.artifact_a, self.artifact_b))

    @property
    def preferred(self) -> str | None:
        return {"a": self.artifact_a, "b": self.artifact_b, "tie": None}[self.winner]


def stored_pairs(store: Reader, chosen: RunFilter = _EVERY_RUN) -> list[Pair]:
    """A pair for each preference that stands and has both its artifacts in the chosen runs, oldest first."""
    return [*map(_pair, _rows(store, chosen))]


def stored_pair_rows(store: Reader, chosen: RunFilter = _EVERY_RUN) -> list[dict[str, Any]]:
    """The fields of `Pair`, then `assessor` and `investigation_id`."""
    return [
        {name: row[name] for name in (*Pair._fields, "assessor", "investigation_id")} for row in _rows(store, chosen)
    ]


def pair_sources(store: Reader, chosen: RunFilter = _EVERY_RUN) -> dict[Pair, set[str]]:
    """Each stored pair, with the digests of the investigations that its two texts came from."""
    sources: dict[Pair, set[str]] = {}
    for row in _rows(store, chosen):
        sources.setdefault(_pair(row), set()).update(map(sha256, row["investigations"]))
    return sources


def _rows(store: Reader, chosen: RunFilter) -> list[dict[str, Any]]:
    of_runs, parameters = in_runs(chosen)
    return store.query(_PAIRS.format(of_runs=of_runs), parameters).records()


def _pair(row: dict[str, Any]) -> Pair:
    return Pair(*(row[field] for field in Pair._fields))


def in_runs(chosen: RunFilter) -> tuple[str, dict[str, Any]]:
    """A condition on the artifacts view, and its parameters."""
    where, parameters = chosen.where()
    return ("true" if chosen == _EVERY_RUN else f"run_id IN (SELECT run_id FROM runs WHERE {where})"), parameters


def standing(
    store: Reader, unstored: Iterable[Judgement] = (), among: Sequence[str] = ()
) -> dict[tuple[str, ...], Judgement]:
    """The latest for each subject, counting those that the store may not have yet. `among` narrows what is read."""
    narrowed = "WHERE hasAll({among:Array(String)}, [artifact_a, artifact_b])" if among else ""
    stored = (Judgement(*row) for row in store.query(_JUDGEMENTS + narrowed, {"among": list(among)}).rows)
    return {one.subject: one for one in sorted([*unstored, *stored], key=lambda one: one[:2])}


def judgements_in(events: Iterable[Event]) -> Iterator[Judgement]:
    for event in events:
        if isinstance(said := event.payload, Preference):
            time = -1 if event.time is None else event.time
            yield Judgement(
                time, event.event_id, said.assessor, said.artifact_a, said.artifact_b, said.winner, said.reason
            )
