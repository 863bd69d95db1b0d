"""The stored artifacts that can be compared, and the next two to show."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from aer.analytics.queries.runs import RunFilter
from aer.evaluation.preferences.next_pair import Strengths
from aer.evaluation.preferences.stored import Judgement, in_runs
from aer.sinks.clickhouse.results import Reader

LONGEST_SHOWN = 200_000
# Texts that differ only in the white space around them look the same, so they are one text.
_TEXTS = r"""
SELECT asked, groupArray((newest, copies)) AS texts
FROM
(
    SELECT cityHash64(task) AS asked, max(time) AS newest, arraySort(groupArray((artifact_id, run_id))) AS copies
    FROM artifacts
    WHERE task != '' AND content IS NOT NULL AND {of_runs}
        AND NOT match(ifNull(media_type, ''), '^(image/(png|jpeg|gif|webp)|audio/|video/|application/(pdf|octet))')
    GROUP BY asked, cityHash64(trimBoth(content, ' \t\r\n'))
)
GROUP BY asked
HAVING count() > 1
ORDER BY max(newest) DESC NULLS LAST, asked
"""
_SHOWN = f"""
SELECT artifact_id, task, leftUTF8(content, {LONGEST_SHOWN}), lengthUTF8(content) FROM artifacts
WHERE artifact_id IN {{ids:Array(String)}} AND content IS NOT NULL AND {{of_runs}}
"""


class Shown(NamedTuple):
    """An artifact, as it is shown for ranking. `length` is of the whole text, of which `text` may be only the start."""

    artifact_id: str
    task: str | None
    text: str
    length: int


class Pool:
    """The ids of every task's distinct texts, as they were when it was made. One copy stands for each text."""

    def __init__(self, store: Reader, chosen: RunFilter) -> None:
        of_runs, parameters = in_runs(chosen)
        self._tasks: dict[Hashable, list[str]] = {}
        self._places: dict[str, tuple[Hashable, str]] = {}
        self.runs: dict[str, str] = {}
        for task, texts in store.query(_TEXTS.format(of_runs=of_runs), parameters).rows:
            for _, copies in sorted(texts, key=lambda text: (text[0] or "", text[1]), reverse=True):
                if (first := copies[0][0]) in self._places:  # a folder from elsewhere may use an id twice
                    continue
                self._tasks.setdefault(task, []).append(first)
                for artifact_id, run_id in copies:
                    if artifact_id not in self._places:
                        self._places[artifact_id], self.runs[artifact_id] = (task, first), run_id

    @property
    def task_count(self) -> int:
        return len(self._tasks)

    def next_pair(
        self, judgements: Iterable[Judgement], assessor: str, passed: Iterable[tuple[str, str]]
    ) -> tuple[str, str] | None:
        """Picks the next two artifacts to show.

        Everyone's judgements say what is known. The assessor's own pairs, and those `passed`, are not offered.
        """
        strengths, done = Strengths[str](), list(passed)
        for one in judgements:
            a, b = self._places.get(one.artifact_a), self._places.get(one.artifact_b)
            if a and b and a[0] == b[0] and a != b:
                strengths.learn(a[0], a[1], b[1], one.winner)
                if one.assessor == assessor:
                    done.append((one.artifact_a, one.artifact_b))
        closed = {frozenset(self._places[one][1] for one in pair if one in self._places) for pair in done}
        return strengths.best_pair(self._tasks, closed)


def texts_of(store: Reader, ids: Sequence[str], run_ids: Sequence[str] = ()) -> list[Shown]:
    """Reads artifacts in the order of `ids`, without any that are not stored.

    Knowing their runs saves reading every artifact.
    """
    query = _SHOWN.replace("{of_runs}", "run_id IN {runs:Array(String)}" if run_ids else "true")
    found = {row[0]: Shown(*row) for row in store.query(query, {"ids": list(ids), "runs": list(run_ids)}).rows}
    return [found[one] for one in ids if one in found]
