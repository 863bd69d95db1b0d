"""Notices a topic that is deleted, or made again, under a running consumer.

Kafka's clients may not notice for five minutes, or may go on in the new topic from their offset in the old one.
"""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.inspector import Inspector, TopicInfo
from aer.producers.transport.outages import retry_outages
from aer.schemas.errors import Outage
from aer.schemas.topics import Topic

log = logging.getLogger("aer")

_POLL_SECONDS = 1.0
_TIMEOUT_SECONDS = 3.0
_OPERATORS_TURN_SECONDS = 5.0


class TopicsDeleted(Exception):
    """The consumer's offsets are those of a topic that is gone. Commit nothing, and start a new consumer."""

    def __init__(self, names: Collection[str]) -> None:
        super().__init__(f"{', '.join(sorted(names))} was deleted")
        self.names = names


class TopicWatch:
    """Makes the topics that are missing, and holds on to their ids."""

    def __init__(self, cluster: Cluster, topics: Collection[Topic], stop: threading.Event) -> None:
        self._inspector = Inspector(cluster, _TIMEOUT_SECONDS)
        self._stop = stop
        self._checked_at = time.monotonic()
        self._lock = threading.Lock()
        self.topics = retry_outages(partial(self._ensured, cluster, topics), stop)

    def verify(self) -> None:
        """Raises `TopicsDeleted` unless all that was fetched so far came from the same topics. Outlasts an outage."""
        retry_outages(self._check, self._stop)

    def poll(self) -> None:
        """Checks the topics at most once a second, for a loop to call at every turn. It waits out no outage."""
        if time.monotonic() - self._checked_at >= _POLL_SECONDS:
            with suppress(Outage):
                self._check()

    def await_return(self, deleted: TopicsDeleted) -> None:
        """Gives whoever deleted the topics a few seconds to make them again, with settings of their own."""
        log.warning("%s; its successor will be read from the start", deleted)
        deadline = time.monotonic() + _OPERATORS_TURN_SECONDS
        with suppress(Outage):
            while len(self._inspector.topics(self.topics)) < len(self.topics) and time.monotonic() < deadline:
                if self._stop.wait(0.2):
                    return

    def _check(self) -> None:
        with self._lock:
            try:
                found = {name: topic.topic_id for name, topic in self._inspector.topics(self.topics).items()}
            finally:
                self._checked_at = time.monotonic()
        if deleted := [name for name, topic in self.topics.items() if found.get(name) != topic.topic_id]:
            raise TopicsDeleted(deleted)

    def _ensured(self, cluster: Cluster, topics: Collection[Topic]) -> dict[str, TopicInfo]:
        cluster.ensure_topics(topics)
        found = self._inspector.topics(names := set(map(cluster.name, topics)))
        if missing := names - found.keys():
            raise Outage(f"Kafka at {cluster.bootstrap} has no topic {min(missing)} yet")
        return found
