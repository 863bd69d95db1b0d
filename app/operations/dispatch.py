"""What commands do to the store beyond reading it. Each runs in the process that has it open, and can be repeated."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from aer.evaluation.evaluators.erasure import EvaluatorErasure
from aer.operations.rebuilding import rebuild
from aer.operations.retention import apply_retention
from aer.runtime.full_disk import FullDisk
from aer.runtime.pipeline import OpenStore
from aer.schemas.errors import Halt
from aer.schemas.events import Event
from aer.schemas.fields import now
from aer.schemas.received import Received
from aer.sinks.clickhouse.mutations import await_cleanup
from aer.sinks.clickhouse.results import Result
from aer.sinks.exports.result_files import save_result
from aer.sinks.lifecycle import backups
from aer.sinks.lifecycle.erasure import discard_letters, erased_digests, purge_everything_erased
from aer.sinks.lifecycle.retention import Retention

log = logging.getLogger("aer")


def perform(opened: OpenStore, name: str, arguments: Mapping[str, Any]) -> Result:
    if name not in _OPERATIONS:
        raise Halt(f"the aer that has the store open cannot do {name}; restart it with this release")
    with opened.operating:
        try:
            opened.catch_up()
        except FullDisk:
            if name not in ("gc", "backup", "save"):  # the ways out: making room, and copying to another disk
                raise
            log.warning("the disk is full, so the newest events are still in the spool")
        return _OPERATIONS[name](opened, **arguments)


def _erase(opened: OpenStore, tombstones: list[dict[str, Any]]) -> Result:
    opened.write([Received(Event.model_validate(event), now()) for event in tombstones])
    return Result(["off_disk"], [[await_cleanup(opened.store)]])


def _gc(opened: OpenStore, retention: dict[str, Any], dry_run: bool) -> Result:
    collected = apply_retention(opened, Retention(**retention), dry_run=dry_run)
    return Result(list(collected._fields), [list(collected)])


def _discard_letters(opened: OpenStore, ids: list[str]) -> Result:
    discard_letters(opened.store, ids)
    return Result([], [])


def _acknowledge(opened: OpenStore, totals: list[dict[str, Any]]) -> Result:
    opened.store.insert("acknowledgements", totals)
    return Result([], [])


def _backup(opened: OpenStore, folder: str) -> Result:
    return backups.back_up(opened.store, Path(folder), opened.settings.home)


def _restore(opened: OpenStore, folder: str) -> Result:
    """Restores a backup, and gives the rows of each table and the saved files that were added or that clash.

    What is erased stays so.
    """
    store, home = opened.store, opened.settings.home
    totals = backups.restore(store, Path(folder))
    try:
        evaluators = EvaluatorErasure(store, erased_digests(store))
        evaluators.erase_examples(home)
        saved = backups.restore_saved(home, Path(folder), evaluators.without_examples)
    finally:
        purge_everything_erased(store)
        await_cleanup(store)
    return Result(["totals", *saved._fields], [[totals, *saved]])


def _save(opened: OpenStore, sql: str, parameters: dict[str, Any], fmt: str, path: str) -> Result:
    save_result(opened.store, sql, parameters, fmt, Path(path), embedded=not opened.settings.clickhouse)
    return Result([], [])


_OPERATIONS: dict[str, Callable[..., Result]] = {
    "erase": _erase,
    "gc": _gc,
    "rebuild": rebuild,
    "discard-letters": _discard_letters,
    "acknowledge": _acknowledge,
    "backup": _backup,
    "restore": _restore,
    "save": _save,
}
