"""Shares a batch with a second process, which works back from the last job while the caller starts with the first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from aer.producers.otlp.second_process import SecondProcess

Key = TypeVar("Key")
Item = TypeVar("Item")
Done = TypeVar("Done")

_LOT_ITEMS = 128  # enough to be worth sending, and few enough that neither side waits long where they meet


class SharedWork(Generic[Key, Item, Done]):
    """Offers jobs to a second process. `work` is given a key and its items, and must be pure."""

    def __init__(self, work: Callable[[Key, Sequence[Item]], Done], doing: str) -> None:
        self.second = SecondProcess(partial(_do_all, work), doing)
        self._sender = ThreadPoolExecutor(1, "aer-share")
        self._offered: dict[Key, tuple[Sequence[Item], Future[dict[Key, Done] | None]]] = {}

    def offer(self, jobs: Mapping[Key, Sequence[Item]]) -> None:
        """Sends jobs to the second process, in place of any whose results were not asked for."""
        self._offered = {}
        with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            for lot in _lots_from_last(jobs):
                doing = self._sender.submit(self.second.do, lot)
                self._offered |= {key: (items, doing) for key, items in lot.items()}

    def result(self, key: Key, items: Sequence[Item]) -> Done | None:
        """Returns the second process's result for a job, or None if it has not started this job or failed."""
        offered, doing = self._offered.pop(key, (None, None))
        if doing is None or doing.cancel() or offered != items:
            return None
        return (doing.result() or {}).get(key)


def _lots_from_last(jobs: Mapping[Key, Sequence[Item]]) -> Iterator[dict[Key, Sequence[Item]]]:
    """Groups jobs into lots, last first. The first few jobs, which make no full lot, are left to the caller."""
    lot, size = {}, 0
    for key in reversed(list(jobs)):
        lot[key] = jobs[key]
        if (size := size + len(jobs[key])) >= _LOT_ITEMS:
            yield lot
            lot, size = {}, 0


def _do_all(work: Callable[[Key, Sequence[Item]], Done], lot: dict[Key, Sequence[Item]]) -> dict[Key, Done]:
    return {key: work(key, items) for key, items in lot.items()}
