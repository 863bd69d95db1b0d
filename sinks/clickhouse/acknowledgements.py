"""How much of each loss in `aer status` a person has seen."""

from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import QueryError, Reader


def acknowledged_totals(store: Reader) -> dict[tuple[str, str], int]:
    """The last acknowledged totals, by measure and source. Empty if the store cannot say, so every loss counts."""
    try:
        found = store.query("SELECT measure, source, total FROM aer_store.acknowledgements FINAL")
    except (Outage, QueryError):  # it is down, or held by an earlier release
        return {}
    return {(measure, source): total for measure, source, total in found.rows}
