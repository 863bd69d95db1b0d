"""Reading many stored runs whole, each with the runs that it delegated to."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from aer.evaluation.recorded import RecordedRun
from aer.evaluation.variants import MODE
from aer.sinks.clickhouse.event_rows import stored_runs
from aer.sinks.clickhouse.results import Reader, in_chunks

_DEEPEST = 50
# A replay's parent is its source, which did not delegate to it.
_CHILDREN = f"""
SELECT parent_run_id, run_id FROM runs WHERE parent_run_id IN {{run_ids:Array(String)}} AND labels['{MODE}'] = ''
ORDER BY started_at, run_id"""


def whole_runs(store: Reader, run_ids: Collection[str]) -> dict[str, RecordedRun]:
    """Reads runs by id, each with its descendants. An id that no run has is left out."""
    children, seen, newest = defaultdict(list), set(run_ids), set(run_ids)
    while newest:
        pairs = [row for chunk in in_chunks(newest) for row in store.query(_CHILDREN, {"run_ids": chunk}).rows]
        for parent, child in pairs:
            children[parent].append(child)
        newest = {child for _, child in pairs} - seen
        seen |= newest
    runs = {run_id: RecordedRun.of(events) for run_id, events in stored_runs(store, sorted(seen))}

    def whole(line: tuple[str, ...]) -> RecordedRun:
        below = [child for child in children[line[-1]] if child in runs and child not in line and len(line) < _DEEPEST]
        return replace(runs[line[-1]], children=tuple(whole((*line, child)) for child in below))

    # An assessment or a pin may name a run that was never stored.
    return {run_id: whole((run_id,)) for run_id in sorted(run_ids) if run_id in runs and runs[run_id].agent}
