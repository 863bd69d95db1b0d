"""Doing jobs a few at a time."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
T = TypeVar("T")


def in_parallel(jobs: Iterable[Callable[[], T]], concurrency: int, stopped: Callable[[], object]) -> Iterator[T]:
    """Runs jobs in threads, and yields results as they come.

    Jobs are drawn in the caller's thread, one for each that ends, until `stopped()`. The threads are daemons, where an
    executor's would keep the process alive for a model that never answers.
    """
    ended: queue.SimpleQueue[tuple[T] | BaseException] = queue.SimpleQueue()

    def do(job: Callable[[], T]) -> None:
        try:
            ended.put((job(),))
        except BaseException as error:
            ended.put(error)

    waiting, running = iter(jobs), 0
    while True:
        while running < concurrency and not stopped() and (job := next(waiting, None)):
            threading.Thread(target=do, args=(job,), daemon=True).start()
            running += 1
        if not running:
            return
        result = ended.get()
        running -= 1
        if isinstance(result, BaseException):
            raise result
        yield result[0]


def in_order(function: Callable[[Item], T], items: Iterable[Item], concurrency: int) -> Iterator[T]:
    """Maps a function over items in threads, and yields the results in the items' order."""

    def numbered(at: int, item: Item) -> tuple[int, T]:
        return at, function(item)

    early: dict[int, T] = {}
    due = 0
    for at, result in in_parallel((partial(numbered, *each) for each in enumerate(items)), concurrency, lambda: False):
        early[at] = result
        while due in early:
            yield early.pop(due)
            due += 1
