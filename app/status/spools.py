"""What waits in the spools of this home, and what they dropped or refused."""

from collections.abc import Iterator
from pathlib import Path
from socket import gethostname

from aer.producers.segments import REFUSED, unconfirmed
from aer.producers.tally import read_tally
from aer.schemas.fields import now, to_iso
from aer.settings import Settings
from aer.status.measure import Loss, Measure


def in_spools(settings: Settings) -> Iterator[Measure | Loss]:
    yield Measure("spool_backlog", _count(settings.spool), f"events in {settings.spool}")
    folders = sorted(settings.spool.parent.glob("*/"))
    yield from _dropped(folders)
    for folder in folders:
        if folder != settings.spool and (waiting := _count(folder)):
            yield Measure("other_spool_backlog", waiting, f"events in {folder}, recorded with other settings")
        if refused := _count(folder / REFUSED):
            yield Measure("refused_by_kafka", refused, f"events in {folder / REFUSED}; aer ship --refused")


def _dropped(folders: list[Path]) -> Iterator[Loss]:
    """Of every destination, so that a loss is seen whatever settings the command is run with."""
    yield Loss("dropped_events")
    for folder in folders:
        tally = read_tally(folder)
        if dropped := tally.dropped_at_limit + tally.dropped_by_disk:
            detail = (
                f"{tally.dropped_at_limit:,} at the spool's limit and {tally.dropped_by_disk:,} that the disk refused,"
                f" in {folder}, the last at {to_iso(min(tally.last_drop_at, now()))}"
            )
            yield Loss("dropped_events", f"{gethostname()}:{folder}", dropped, detail)


def _count(folder: Path) -> int:
    return sum(1 for _ in unconfirmed(folder))
