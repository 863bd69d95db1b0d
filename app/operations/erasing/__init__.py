"""`aer erase`: sending an investigation's tombstone everywhere, and clearing the files of the home."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from aer.config.monitoring import outbox_path
from aer.config.settings import Settings
from aer.evaluation.evaluators.erasure import EvaluatorErasure
from aer.evaluation.experiments.journal import erase_journals
from aer.operations.connection import Connection
from aer.operations.erasing.target import Target, find_target
from aer.operations.erasing.unreached import unreached
from aer.producers.chain import Sealed, seal, standalone
from aer.producers.spool.writer import Spool
from aer.producers.transport.cluster import Cluster
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.runtime.sending import await_arrival, spool_events
from aer.schemas.digests import sha256
from aer.schemas.events import Erase, Event
from aer.schemas.fields import now
from aer.schemas.topics import EVENTS
from aer.sinks.lifecycle.erasure.finding import artifacts_of
from aer.sinks.lifecycle.erasure.spools import blank_investigation
from aer.sinks.lifecycle.erasure.topic import publish_tombstones
from aer.sinks.webhooks import Outbox

__all__ = ["ErasureOutcome", "Target", "erase", "find_target", "unreached"]

_RUNS_A_TOMBSTONE = 5_000


class ErasureOutcome(NamedTuple):
    """How an erasure went.

    `off_disk` is False if ClickHouse has yet to delete the files that held it. `judges` have lost examples.
    """

    off_disk: bool
    judges: list[str]


def erase(store: Connection, target: Target, requested_by: str | None, reason: str | None) -> ErasureOutcome:
    """Erases an investigation everywhere. It is safe to repeat, which finishes one that was interrupted."""
    settings, ids = store.settings, [target.investigation_id, *target.run_ids]
    tombstones = [*_tombstones(target, requested_by, reason), *_tombstones_of_traces(target)]
    # These two read the store, from which a running service removes everything as soon as a tombstone is spooled.
    artifact_ids = artifacts_of(store, target.run_ids)
    judges = EvaluatorErasure(store, {sha256(target.investigation_id)}).erase_examples(settings.home)
    spool = spool_events(settings, tombstones)  # from here on, the erasure goes ahead whatever happens to this command
    _tell_embedded_stages(settings, tombstones)
    blank_investigation(settings.spool.parent, target.investigation_id, target.run_ids, artifact_ids)
    erase_journals(settings.home, ids)
    _erase_from_outbox(settings, ids)
    for scratch in settings.home.glob("rebuild-*"):  # the stages' state, as a rebuild that was killed left it
        shutil.rmtree(scratch)
    # The store takes in its own spool first. What goes through Kafka is not waited for, so it is handed over too.
    ahead = [event.model_dump() for event, _ in tombstones] if settings.cluster else []
    ((off_disk,),) = store.perform("erase", tombstones=ahead).rows
    await_arrival(settings, store, spool)
    if settings.cluster is not None:
        _broadcast(settings.cluster, tombstones[0].event)
        publish_tombstones(settings.cluster, store)
    return ErasureOutcome(bool(off_disk), judges)


def _tombstones(target: Target, requested_by: str | None, reason: str | None) -> Iterator[Sealed]:
    at, case = now(), target.investigation_id
    for first in range(0, len(target.run_ids) or 1, _RUNS_A_TOMBSTONE):
        payload = Erase(
            run_ids=target.run_ids[first : first + _RUNS_A_TOMBSTONE], requested_by=requested_by, reason=reason
        )
        event_id = f"erase:{sha256(f'{case} {at} {first}')[:32]}"
        yield seal(Event(event_id=event_id, investigation_id=case, time=at, payload=payload))


def _tombstones_of_traces(target: Target) -> Iterator[Sealed]:
    """A tombstone for each trace, since a trace's state is in the partition of its own id."""
    return (standalone(Erase(run_ids=[trace_id]), run_id=trace_id, time=now()) for trace_id in sorted(target.trace_ids))


def _broadcast(cluster: Cluster, tombstone: Event) -> None:
    """Sends a tombstone to every partition, since a new trace can come to any worker, and an alert to any sink."""
    without_runs = tombstone.model_copy(update={"payload": tombstone.payload.model_copy(update={"run_ids": []})})
    message = Outgoing.of(EVENTS, tombstone.key, seal(without_runs).event)
    Publisher(cluster).publish([message._replace(partition=n) for n in range(cluster.partition_count(EVENTS))])


def _tell_embedded_stages(settings: Settings, tombstones: Sequence[Sealed]) -> None:
    """Sends tombstones to the embedded stages too, which hold the state of what was recorded before Kafka was set."""
    if settings.cluster is not None and settings.store_spool.exists():
        spool = Spool(settings.store_spool)
        spool.append(tombstones)
        spool.close_segment()


def _erase_from_outbox(settings: Settings, ids: Sequence[str]) -> None:
    """Erases queued alerts, even if these settings have no routes, since they may have been queued under others."""
    if (path := outbox_path(settings)).exists():
        with closing(Outbox(path, ())) as outbox:
            outbox.erase(set(map(sha256, ids)))
