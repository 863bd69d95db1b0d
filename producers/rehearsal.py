"""Code that runs in a replay or an evaluation, whose runs must never be taken for production's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from aer.schemas.events import Event


@dataclass
class Rehearsal:
    """Runs that start inside one have the origin "replay". The first is the replay itself, and takes its identity."""

    source_run_id: str | None = None
    investigation_id: str | None = None
    task: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    run_id: str | None = None
    events: list[Event] = field(default_factory=list)  # of that first run, as they were recorded


_current: ContextVar[Rehearsal | None] = ContextVar("aer_rehearsal", default=None)


def current() -> Rehearsal | None:
    return _current.get()


@contextmanager
def rehearsing(rehearsal: Rehearsal) -> Iterator[Rehearsal]:
    token = _current.set(rehearsal)
    try:
        yield rehearsal
    finally:
        _current.reset(token)
