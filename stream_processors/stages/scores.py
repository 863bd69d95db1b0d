"""An evaluator's scores on their way to metrics and drift. They never count towards `correct`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from aer.schemas.events import Assessment, Event
from aer.schemas.monitoring import FAILED, FAILURE_OF, MAX_TOTAL, SCORER, WATCHER, Evaluation, MetricRow, ScoreChange

MAX_SCORES_A_RUN = 32
MAX_SERIES_A_WINDOW = 64
_LARGEST = 1e9
_VERSION_CHARS = 200

Scores = Mapping[str, Evaluation]


def evaluation_in(event: Event) -> Evaluation | None:
    given = event.payload
    if not isinstance(given, Assessment) or given.name == "correct":
        return None
    failed = given.assessor.startswith(FAILURE_OF + SCORER) and (given.value > 0 or given.withdrawn)
    if not failed and not given.assessor.startswith((SCORER, WATCHER)):
        return None
    version, live = None, False
    with suppress(ValueError, AttributeError, RecursionError):  # anyone can write attributes
        attributes = json.loads(given.attributes or "{}")
        version, live = attributes.get("version"), attributes.get("live") is True
    return Evaluation(
        evaluator=given.assessor.partition(":")[2],
        name=FAILED if failed else given.name,
        version="" if version is None else str(version)[:_VERSION_CHARS].encode(errors="replace").decode(),
        value=given.value,
        live=live,
        time=event.time,
        event_id=event.event_id,
        withdrawn=bool(given.withdrawn),
    )


def with_score(scores: Scores, new: Evaluation) -> dict[str, Evaluation] | None:
    """A run's scores after this one, or None if it changes nothing. Their order of arrival does not matter."""
    key = json.dumps([new.evaluator, new.name])
    if (old := scores.get(key)) is None:
        return {**scores, key: new} if len(scores) < MAX_SCORES_A_RUN else None
    latest = max(old, new, key=lambda each: (-1 if each.time is None else each.time, each.event_id))
    if old.version == new.version:
        latest = latest.model_copy(update={"live": old.live or new.live})
    return None if latest == old else {**scores, key: latest}


def score_changes(before: Scores, after: Scores) -> list[ScoreChange]:
    changes = []
    for key in {**before, **after}:
        if (old := before.get(key)) == (new := after.get(key)):
            continue
        if old and not old.withdrawn:
            changes.append(_change(old, runs=-1, fresh=False))
        if new and not new.withdrawn:
            tested = old is not None and old.live and old.version == new.version
            changes.append(_change(new, runs=1, fresh=new.live and not tested))
    return changes


def score_totals(row: MetricRow, changes: Sequence[ScoreChange]) -> dict[str, dict[str, int]]:
    """Adds changes in scores to a window's counts and sums.

    A series stays once it is in, so that one left out at the limit is never taken away from.
    """
    counts, sums = dict(row.scored_runs), dict(row.score_millionths)
    for change in changes:
        if (key := change.series) in counts or len(counts) < MAX_SERIES_A_WINDOW:
            amount = change.runs * round(min(max(change.value, -_LARGEST), _LARGEST) * 1e6)
            counts[key] = counts.get(key, 0) + change.runs
            sums[key] = min(max(sums.get(key, 0) + amount, -MAX_TOTAL), MAX_TOTAL)
    return {"scored_runs": counts, "score_millionths": sums}


def _change(score: Evaluation, *, runs: int, fresh: bool) -> ScoreChange:
    return ScoreChange(**score.model_dump(include={"evaluator", "name", "version", "value"}), runs=runs, fresh=fresh)
