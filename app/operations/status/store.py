"""What the store holds, and what it could not use."""

from collections.abc import Iterator

from aer.analytics.queries.late_spans import count_late_spans
from aer.config.settings import Settings
from aer.operations.status.measure import Loss, Measure
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.mutations import drafts
from aer.sinks.clickhouse.results import Reader
from aer.sinks.lifecycle.erasure.discards import discarded


def in_store(settings: Settings, store: Reader) -> Iterator[Measure | Loss]:
    where = settings.clickhouse_address or str(settings.home / "store")
    try:
        ((letters,),) = store.query("SELECT count() FROM dead_letters").rows
        ((runs, running, gaps),) = store.query(
            "SELECT count(), countIf(status = 'running'), countIf(status != 'running' AND missing_events > 0) FROM runs"
        ).rows
        unfinished, late = drafts(store), discarded(store)
        late_spans = count_late_spans(store)
        unmatched = [*_unmatched(store, "assessments"), *_unmatched(store, "preferences")]
    except Outage as error:
        yield Measure("dead_letters", None, str(error))
        return
    yield Measure("dead_letters", letters, "aer dead-letters" if letters else "")
    why = f"recorded under an erased id, the last at {late.last_at}; give new work another id"
    yield Loss("discarded_runs", "store", late.runs, why)
    if late.events:
        yield Loss("discarded_events", "store", late.events, "assessments, preferences and pins of what was erased")
    if unfinished:
        yield Measure("unfinished_tables", len(unfinished), "a rebuild or restore is under way, or must be run again")
    yield from unmatched
    if late_spans:
        yield Measure("late_spans", late_spans, "stored, and not in their runs' totals; if this lasts, aer rebuild")
    yield Measure("runs_with_gaps", gaps, "ended, with partial totals; see missing_events in runs" if gaps else "")
    yield Measure("runs", runs, f"{running} running, in {where}")


def _unmatched(store: Reader, view: str) -> Iterator[Measure]:
    """Counts a view's rows that name no run. They are no loss, since what they name may yet arrive."""
    rows = f"FROM {view} WHERE unmatched IS NOT NULL"
    if count := store.query(f"SELECT count() {rows}").rows[0][0]:
        yield Measure(f"unmatched_{view}", count, f'they count nowhere; aer sql "SELECT * {rows}"')
