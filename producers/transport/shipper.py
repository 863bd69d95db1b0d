"""Ships a spool folder to Kafka in the background, with whatever dead processes left in it."""

import logging
import threading
from contextlib import closing

from aer.producers.spool.segments import REFUSED, Batch, Segment, backlog, frame
from aer.producers.spool.writer import Spool
from aer.producers.transport.cluster import Cluster
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.schemas.codec import current_schema, writer_schema
from aer.schemas.events import Event
from aer.schemas.fields import now
from aer.schemas.topics import DEAD_LETTERS, EVENTS

log = logging.getLogger("aer")

_LINGER_SECONDS = 0.08  # lets a burst of events travel as one batch
_IDLE_SECONDS = 2.0


class Shipper:
    def __init__(self, spool: Spool, cluster: Cluster) -> None:
        self._spool = spool
        self._publisher = Publisher(cluster)
        self._wanted = threading.Event()
        self._hurried = threading.Event()
        self._stopped = threading.Event()
        self._progress = threading.Condition()
        self._rounds_begun = 0
        self._last_good_round = 0
        self.failure: str | None = None
        threading.Thread(target=self._keep_shipping, name="aer-shipper", daemon=True).start()

    def wake(self) -> None:
        if not self._wanted.is_set():
            self._wanted.set()

    def wait(self, timeout: float | None) -> bool:
        """Waits until Kafka has everything that was spooled before the call. False if the time runs out."""
        with self._progress:
            round_needed = self._rounds_begun + 1
            self._wanted.set()
            self._hurried.set()
            return self._progress.wait_for(lambda: self._last_good_round >= round_needed, timeout)

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()

    def abandon(self) -> None:
        self._publisher.abandon()

    def _keep_shipping(self) -> None:
        while self._pause():
            with self._progress:
                self._wanted.clear()
                self._hurried.clear()
                self._rounds_begun += 1
            try:
                complete = self._ship_all()
            except Exception as error:  # whatever went wrong, the events are still on disk
                if self.failure is None:
                    log.warning("aer: events are waiting in %s, because of %s", self._spool.folder, error)
                self.failure = str(error)
                continue
            self.failure = None
            if complete:
                with self._progress:
                    self._last_good_round = self._rounds_begun
                    self._progress.notify_all()
                self._wanted.wait(_IDLE_SECONDS)

    def _pause(self) -> bool:
        """Waits between rounds. False once the shipper has been stopped."""
        if not self.failure:
            self._hurried.wait(_LINGER_SECONDS)
        return not self._stopped.wait(_IDLE_SECONDS if self.failure else 0)

    def _ship_all(self) -> bool:
        """Ships the backlog once. False if another process is still shipping a segment that this one wrote."""
        elsewhere: list[Segment] = []

        def ours_to_ship(segment: Segment) -> bool:
            ours = segment.finished or segment.path == self._spool.active
            if not ours and self._spool.wrote(segment.path):
                elsewhere.append(segment)
            return ours

        with closing(backlog(self._spool.folder, ours_to_ship)) as groups:
            for group in groups:
                self._ship([message for segment, batch in group for message in _messages(segment, batch)])
                for segment, batch in group:
                    segment.confirm(batch)
        return not elsewhere

    def _ship(self, messages: list[Outgoing]) -> None:
        for index, reason in self._publisher.publish(messages).items():
            # Too large for the events topic is too large for the dead-letter topic, so it stays on disk.
            _, key, value, schema, *_ = messages[index]
            aside = Spool(self._spool.folder / REFUSED, schema.text if schema else None)
            aside.append_frames(frame(key, value or b"", now()))
            aside.sync()
            aside.close_segment()
            log.warning(
                "aer: Kafka refused an event (%s); it is kept in %s for `aer ship --refused`", reason, aside.folder
            )


def _messages(segment: Segment, batch: Batch) -> list[Outgoing]:
    schema = writer_schema(segment.schema) if segment.schema else current_schema(Event)
    events = [Outgoing(EVENTS, entry.key or b"", entry.value, schema) for entry in batch.entries]
    return events + [Outgoing.of(DEAD_LETTERS, letter.dead_letter_id, letter) for letter in batch.damaged]
