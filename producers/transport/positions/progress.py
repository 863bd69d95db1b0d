"""A running consumer's part in the position log: it notes where it has got to, and what it finds missing on the way."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.inspector import Partition, TopicInfo
from aer.producers.transport.outages import retry_outages
from aer.producers.transport.positions.missed import NO_END, MissedMessages, Subscription
from aer.producers.transport.positions.position_log import Place, position_entry


class ConsumerProgress:
    """Keeps a consumer's positions in the position log.

    Records at once what the group missed while it was stopped. Every method outlasts an outage. `topics` are as the
    consumer's `TopicWatch` found them.
    """

    def __init__(
        self, cluster: Cluster, reader: Subscription, topics: Mapping[str, TopicInfo], stop: threading.Event
    ) -> None:
        self._missed = MissedMessages(cluster)
        self._reader = reader
        self._topics = topics
        self._stop = stop
        self._expected: dict[Partition, int] = {}
        retry_outages(partial(self._missed.record, reader), stop)

    def fetched(self, offsets: Mapping[Partition, Sequence[int]]) -> None:
        """Records what retention made the client skip. Call it before the messages are used."""
        skips = {}
        for partition, new in offsets.items():
            expected, self._expected[partition] = self._expected.get(partition, 0), new[-1] + 1
            if new[-1] + 1 - expected > len(new):
                skips[partition] = max((range(a + 1, b) for a, b in pairwise([expected - 1, *new])), key=len)
        if skips:
            retry_outages(partial(self._explain, skips), self._stop)

    def reached(self, offsets: Mapping[Partition, int]) -> None:
        """Records the offsets that the consumer has reached. Call it before the same offsets are committed."""
        entries = [position_entry(self._reader.group, self._place(each), offset) for each, offset in offsets.items()]
        retry_outages(partial(self._missed.position_log.write, entries), self._stop)

    def saved_before_deletion(self, offsets: Mapping[Partition, int]) -> None:
        """Records offsets that may be those of a topic's successor, so none counts beyond the known end."""
        retry_outages(self._missed.position_log.refresh, self._stop)
        self.reached(
            {each: min(at, self._missed.position_log.furthest(self._place(each))) for each, at in offsets.items()}
        )

    def predecessors(self, topic: str) -> int:
        """How many topics of this name the group had read before the present one."""
        known = self._missed.position_log.positions[self._reader.group]
        return len({place.topic_id for place in known if place.topic == topic} - {self._topics[topic].topic_id})

    def _explain(self, skips: Mapping[Partition, range]) -> None:
        """Records the skips that retention caused.

        Offsets are also skipped for a transaction's markers, and for what another member of the group has read.
        """
        alive = self._missed.inspector.topics({topic for topic, _ in skips})
        firsts = self._missed.inspector.first_offsets([each for each in skips if each[0] in alive])
        if any(first > skips[partition].start for partition, first in firsts.items()):
            unseen = {partition: range(expected, NO_END) for partition, expected in self._expected.items()}
            self._missed.record(self._reader, {**unseen, **skips})

    def _place(self, partition: Partition) -> Place:
        topic, number = partition
        return Place(topic, self._topics[topic].topic_id, number)
