"""`aer erase`: finding all that an investigation has left, and sending its tombstone everywhere."""

from collections.abc import Iterable
from typing import NamedTuple

from aer.connection import Connection
from aer.evaluation.experiments.ledger import erase_journals
from aer.producers.chain import Sealed, seal, standalone
from aer.producers.schema_catalog import decoder_for
from aer.producers.segments import REFUSED, blank
from aer.schemas.decoder import Decoder
from aer.schemas.events import Erase, Event, Preference
from aer.schemas.fields import now
from aer.schemas.hashing import sha256
from aer.schemas.received import Raw
from aer.sending import await_arrival, on_their_way, spool_events
from aer.settings import Settings
from aer.sinks.erasure import Erased, artifacts_of, runs_of
from aer.sinks.results import QueryError

_RUNS_A_TOMBSTONE = 5_000
_INVESTIGATION_OF = (
    "SELECT investigation_id FROM events WHERE run_id = {id:String} AND investigation_id IS NOT NULL LIMIT 1"
)


class Target(NamedTuple):
    investigation_id: str
    run_ids: list[str]


def find_target(store: Connection, identifier: str, *, any_run: bool = False) -> Target:
    """Ids must be given whole, and unless `any_run`, a run's id stands only for an investigation with no other."""
    if run_ids := _runs(store, identifier):
        return Target(identifier, run_ids)
    for (investigation_id,) in store.query(_INVESTIGATION_OF, {"id": identifier}).rows:
        if len(run_ids := _runs(store, investigation_id)) > 1 and not any_run:
            raise QueryError(
                f"{identifier} is one of {len(run_ids)} runs in the investigation {investigation_id!r}. Only a whole"
                " investigation can be erased, so give that id, or add --whole."
            )
        return Target(investigation_id, run_ids)
    if store.query(
        "SELECT 1 FROM events WHERE kind = 'span' AND run_id = {id:String} LIMIT 1", {"id": identifier}
    ).rows:
        return Target(identifier, [identifier])  # a trace that is no agent's run
    lettered = store.query("SELECT 1 FROM dead_letters WHERE key = {id:String} LIMIT 1", {"id": identifier}).rows
    if lettered or any(Erased.among(store, [identifier])):
        return Target(identifier, [])
    raise QueryError(f"no investigation or run is called {identifier!r}. For erasing, an id must be given whole.")


def erase(store: Connection, target: Target, requested_by: str | None, reason: str | None) -> bool:
    """False if ClickHouse has yet to delete the files that held it."""
    tombstones = [*_tombstones(target, requested_by, reason), *_tombstones_of_traces(store, target)]
    artifact_ids = artifacts_of(store, target.run_ids)
    spool = spool_events(store.settings, tombstones)  # first, so that the erasure goes ahead whatever happens here
    _blank_spools(store.settings, target, artifact_ids)
    erase_journals(store.settings.home, [target.investigation_id, *target.run_ids])
    ((off_disk,),) = store.perform("erase", tombstones=[event.model_dump() for event, _ in tombstones]).rows
    await_arrival(store.settings, store, spool)
    return bool(off_disk)


def _runs(store: Connection, investigation_id: str) -> list[str]:
    decoder, key = decoder_for(store.settings.cluster), investigation_id.encode(errors="replace")
    raws = [raw for raw in on_their_way(store.settings, store) if raw.key == key]
    events = [event for raw in raws if isinstance(event := raw.decode(decoder, Event).message, Event)]
    coming = {event.run_id for event in events if event.run_id and event.investigation_id == investigation_id}
    return sorted(coming | runs_of(store, investigation_id))


def _tombstones(target: Target, requested_by: str | None, reason: str | None) -> Iterable[Sealed]:
    at, case = now(), target.investigation_id
    for first in range(0, len(target.run_ids) or 1, _RUNS_A_TOMBSTONE):
        payload = Erase(
            run_ids=target.run_ids[first : first + _RUNS_A_TOMBSTONE], requested_by=requested_by, reason=reason
        )
        event_id = f"erase:{sha256(f'{case} {at} {first}')[:32]}"
        yield seal(Event(event_id=event_id, investigation_id=case, time=at, payload=payload))


def _tombstones_of_traces(store: Connection, target: Target) -> Iterable[Sealed]:
    """A trace's state is in the partition of its own id, which the investigation's tombstone does not reach."""
    query = "SELECT run_id FROM runs WHERE investigation_id = {id:String} AND origin = 'otlp'"
    traces = {run_id for (run_id,) in store.query(query, {"id": target.investigation_id}).rows}
    for run_id in traces | {target.investigation_id}.intersection(target.run_ids):
        yield standalone(Erase(run_ids=[run_id]), run_id=run_id, time=now())


def _blank_spools(settings: Settings, target: Target, artifact_ids: set[str]) -> None:
    decoder, run_ids = Decoder(), set(target.run_ids)
    keys = {one.encode() for one in (target.investigation_id, *run_ids)}

    def unwanted(raw: Raw) -> bool:
        if artifact_ids and (raw.key or b"").startswith(b"preference:"):
            said = getattr(raw.decode(decoder, Event).message, "payload", None)
            return isinstance(said, Preference) and not artifact_ids.isdisjoint((said.artifact_a, said.artifact_b))
        if raw.key not in keys:
            return False
        event = raw.decode(decoder, Event).message
        if not isinstance(event, Event):
            return True
        its_own = event.investigation_id == target.investigation_id or event.run_id in run_ids
        return its_own and not isinstance(event.payload, Erase)

    for folder in settings.spool.parent.glob("*/"):
        blank(folder, unwanted)
        blank(folder / REFUSED, unwanted)
