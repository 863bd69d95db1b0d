"""Turns losses into rows, which count only what no one has acknowledged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from aer.operations.status.measure import Loss, Measure
from aer.sinks.clickhouse.acknowledgements import acknowledged_totals
from aer.sinks.clickhouse.results import Reader


def as_rows(found: Sequence[Measure | Loss], store: Reader) -> Iterator[Measure]:
    """Turns measures and losses into rows. Each measure's row takes the place of its first loss."""
    acknowledged, shown = acknowledged_totals(store), set()
    for each in found:
        if isinstance(each, Measure):
            yield each
        elif each.measure not in shown:
            shown.add(each.measure)
            alike = (other for other in found if isinstance(other, Loss) and other.measure == each.measure)
            yield _row(each.measure, alike, acknowledged)


def _row(measure: str, losses: Iterable[Loss], acknowledged: Mapping[tuple[str, str], int]) -> Measure:
    new, old, details = 0, 0, []
    for loss in losses:
        seen = acknowledged.get((measure, loss.source), 0)
        seen = seen if seen <= loss.total else 0
        new, old = new + loss.total - seen, old + seen
        if loss.total > seen:
            details.append(loss.detail)
    if old:
        details.append(f"{old:,} acknowledged")
    return Measure(measure, new, ". ".join(dict.fromkeys(filter(None, details))), is_loss=True)
