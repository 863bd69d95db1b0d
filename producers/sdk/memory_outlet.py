"""An outlet that keeps events in a list, for tests and for the demo."""

from aer.producers.chain import Sealed
from aer.schemas.events import Event


class MemoryOutlet:
    def __init__(self, events: list[Event]) -> None:
        self._events = events

    def write(self, event: Sealed) -> None:
        self._events.append(event.event)

    def flush(self, timeout: float) -> bool:
        return True

    def close_segment(self) -> None: ...

    def close(self) -> None: ...

    def after_fork(self) -> None: ...
