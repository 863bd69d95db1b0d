"""One pass of retention over an open store, even when its disk is full."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aer.producers.spool.segments import unconfirmed_bytes
from aer.runtime.full_disk import FullDisk
from aer.runtime.pipeline import OpenStore
from aer.runtime.reserve import room_to_delete
from aer.runtime.sending import on_their_way
from aer.schemas.fields import now
from aer.sinks.clickhouse.engine_folder import free_bytes
from aer.sinks.clickhouse.mutations import await_cleanup, cleaning_up
from aer.sinks.lifecycle.retention import Collected, Retention, collect


def apply_retention(opened: OpenStore, retention: Retention, *, dry_run: bool) -> Collected:
    """Applies retention once.

    If a full disk has kept events in the spool, it takes them into the room that it has made, and goes on.
    """
    was_short = _lacking(opened) > 0
    collected = _collect(opened, retention, dry_run=dry_run)
    if was_short and not dry_run and unconfirmed_bytes(opened.settings.store_spool):
        with suppress(FullDisk):
            opened.catch_up()
            return collected.plus(_collect(opened, retention, dry_run=False))
    return collected


def _lacking(opened: OpenStore) -> int:
    """The bytes that must be freed before the store can delete. A server's disk is its own concern."""
    return room_to_delete(opened.store) - free_bytes(opened.settings.home) if opened.store.is_embedded else 0


def _collect(opened: OpenStore, retention: Retention, *, dry_run: bool) -> Collected:
    # A pin's key is its run's id, so one that is still on its way to the store spares the run too.
    awaited = {raw.key.decode(errors="replace") for raw in on_their_way(opened.settings, opened.store) if raw.key}
    with _room_made(opened, dry_run=dry_run):
        collected = collect(opened.store, retention, now(), dry_run=dry_run, spared=awaited)
        if not dry_run and (host := opened.host()) is not None:
            host.forget(collected.run_ids)  # or a run that is imported again would be taken for a redelivery
    return collected


@contextmanager
def _room_made(opened: OpenStore, *, dry_run: bool) -> Iterator[None]:
    """Lends the reserve if the embedded store is short of room, and ends once the removed rows have left the disk."""
    store, home = opened.store, opened.settings.home
    if _lacking(opened) <= 0:
        yield
        return
    with opened.reserve.lent():
        await_cleanup(store)
        if not dry_run and (lacking := _lacking(opened)) > 0:
            raise FullDisk(
                f"nothing was removed: the disk that has {home} is full, and too little room was set aside. Free"
                f" {math.ceil(lacking / 2**20):,} MiB there, and run this again"
            )
        with cleaning_up(store):
            yield
        if not dry_run:
            await_cleanup(store)
    opened.reserve.refill(store)
