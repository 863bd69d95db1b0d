"""Puts a run's events in seq order, holding back those that come early."""

import json
from collections.abc import Iterator, Sequence

from pydantic_core import to_json

from aer.schemas.events import Event
from aer.schemas.received import Received
from aer.stream_processors.rules.watch import Held, Watch

MAX_HELD_EVENTS = 1_000
MAX_HELD_BYTES = 400_000  # a run's whole state must fit in one Kafka message of 1 MB
_HELD_OVERHEAD = 50


def in_order(watch: Watch, events: Sequence[Received[Event]], *, wait: bool) -> Iterator[tuple[Received[Event], bool]]:
    """Yields each event whose turn has come, and whether it is late: from a gap that was given up on.

    Changes `watch` as it goes, so that a gap is skipped only after the events before it have been read.
    """
    waiting: dict[int, Held | Received[Event]] = {received.message.seq or 0: received for received in events}
    for held in watch.held:
        waiting.setdefault(held.seq, held)
    queue = sorted(waiting)
    keep: list[Held] | None = None
    for position, seq in enumerate(queue):
        if seq > watch.next_seq:
            if keep is None:
                keep = _newest_that_fit([waiting[later] for later in queue[position:]]) if wait else []
            if len(queue) - position <= len(keep):
                watch.held = tuple(keep[position - len(queue) :])
                return
            watch.skip_gap()
        late = seq < watch.next_seq
        if not late:
            watch.next_seq = seq + 1
        yield _release(waiting[seq]), late
    watch.held = ()


def _newest_that_fit(early: Sequence[Held | Received[Event]]) -> list[Held]:
    kept: list[Held] = []
    room = MAX_HELD_BYTES
    for event in reversed(early[-MAX_HELD_EVENTS:]):
        held = event if isinstance(event, Held) else _hold(event)
        if (room := room - held.size) < 0:
            break
        kept.append(held)
    return kept[::-1]


def _hold(received: Received[Event]) -> Held:
    # A newer producer's fields may hold bytes, which JSON has no form for.
    text = to_json(received.message.model_dump(exclude_none=True), bytes_mode="base64", fallback=str).decode()
    return Held(received.message.seq or 0, received.arrived_at, len(to_json(text)) + _HELD_OVERHEAD, text)


def _release(event: Held | Received[Event]) -> Received[Event]:
    if isinstance(event, Held):
        return Received(Event.model_validate(json.loads(event.text)), event.arrived_at)
    return event
