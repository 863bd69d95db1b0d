"""A bound on the work that requests can have the store do at once."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

T = TypeVar("T")


class Limiter:
    """Runs blocking calls in threads, `running` at a time. Once `waiting` more are in line, it refuses.

    With `waiting=None` the line is bounded only by `Admission`, which suits work whose refusal would lose data.
    """

    def __init__(self, running: int = 4, waiting: int | None = 32) -> None:
        self._running = asyncio.Semaphore(running)
        self._most = None if waiting is None else running + waiting
        self._admitted = 0

    async def run(self, work: Callable[[], T]) -> T:
        if self._admitted == self._most:
            busy = f"{self._most} queries are already running or waiting. Try again shortly."
            raise HTTPException(429, busy, {"Retry-After": "1"})
        self._admitted += 1
        try:
            async with self._running:
                return await run_in_threadpool(work)
        finally:
            self._admitted -= 1
