"""Code that runs in a replay or an evaluation, whose runs must never be taken for production's."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aer.producers.sdk import scope
from aer.schemas.events import Event

if TYPE_CHECKING:
    from aer.producers.replay.director import Director

# How the processes that a replayed agent starts come to know it.
MODE_VARIABLE = "_AER_REPLAYING"
HOME_VARIABLE = "_AER_REPLAYING_HOME"
THREAD_ATTRIBUTE = "_aer_rehearsal"


@dataclass
class Rehearsal:
    """Runs that start inside one have the origin "replay". The first is the replay itself, and takes its identity."""

    source_run_id: str | None = None
    investigation_id: str | None = None
    task: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    run_id: str | None = None
    events: list[Event] = field(default_factory=list)  # of that first run, as they were recorded
    director: "Director | None" = None  # for a user's own agent
    live: bool = True  # whether tools are real
    stored: bool = True  # else its events go no further than these copies
    inherited: bool = False  # from the process that started this one


_current: ContextVar[Rehearsal | None] = ContextVar("aer_rehearsal", default=None)
# Set once a process has run a user's agent: the rehearsal of code that belongs to no attempt. Production pays one
# look at this for each tool call.
outside: Rehearsal | None = None
_forked = False


def current() -> Rehearsal | None:
    if outside is None:
        return _current.get()
    if _forked:  # its copy of an attempt could tell the real one nothing
        return outside
    if (inside := scope.current()) and (writer := inside.run._writer) and writer.director:
        return writer.rehearsal
    return _current.get() or getattr(threading.current_thread(), THREAD_ATTRIBUTE, None) or outside


def director() -> "Director | None":
    return None if outside is None or (replay := current()) is None else replay.director


def mocking() -> bool:
    """Whether a tool that is called here must not run."""
    if outside is None or (replay := current()) is None:
        return False
    return not (replay.live if replay.run_id != "" else outside.live)


def is_agents() -> bool:
    """Whether the running code may be a replayed agent's, and not that of the command that replays it."""
    if outside is None:
        return False
    in_main = threading.current_thread() is threading.main_thread()
    return _forked or outside.inherited or _current.get() is not None or not in_main


@contextmanager
def rehearsing(rehearsal: Rehearsal) -> Iterator[Rehearsal]:
    token = _current.set(rehearsal)
    try:
        yield rehearsal
    finally:
        _current.reset(token)


def _after_fork() -> None:
    global _forked
    _forked = outside is not None


os.register_at_fork(after_in_child=_after_fork)
