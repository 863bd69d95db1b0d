"""Overwriting erased events in the spools, where a living writer's segment stays long after it has been read."""

from collections.abc import Collection, Sequence
from pathlib import Path

from aer.producers.spool.segments import REFUSED, blank
from aer.schemas.codec import Decoder
from aer.schemas.events import Erase, Event, Preference, Span
from aer.schemas.fields import Record
from aer.schemas.received import Raw, Received


def blank_investigation(spools: Path, investigation_id: str, run_ids: Collection[str], artifact_ids: set[str]) -> None:
    """Overwrites an investigation's events in every spool under `spools`. Tombstones stay, to be delivered."""
    decoder, ids = Decoder(), {investigation_id, *run_ids}
    keys = {one.encode() for one in ids}

    def unwanted(raw: Raw) -> bool:
        if artifact_ids and (raw.key or b"").startswith(b"preference:"):
            said = getattr(raw.decode(decoder, Event).message, "payload", None)
            return isinstance(said, Preference) and not artifact_ids.isdisjoint((said.artifact_a, said.artifact_b))
        if raw.key not in keys:
            return False
        event = raw.decode(decoder, Event).message
        if not isinstance(event, Event):
            return True
        its_own = event.investigation_id in (investigation_id, None) or event.run_id in run_ids
        return its_own and not isinstance(event.payload, Erase)

    for folder in spools.glob("*/"):
        blank(folder, unwanted)
        blank(folder / REFUSED, unwanted)


def blank_discarded(spool: Path, discarded: Sequence[Received[Record]]) -> None:
    """Overwrites the records that the store has just turned away, and the other spans of their traces."""
    positions, traces = set[str](), set[bytes | None]()
    for each in discarded:
        payload = getattr(each.message, "payload", None)
        if each.raw is not None and each.raw.source == "spool" and not isinstance(payload, Erase):
            positions.add(each.raw.position)
            if isinstance(payload, Span):
                traces.add(each.raw.key)
    if segments := {position.partition("@")[0] for position in positions}:
        blank(spool, lambda raw: raw.position in positions or raw.key in traces, only=segments)
