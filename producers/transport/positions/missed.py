"""Finds, counts and announces the messages that left Kafka before a consumer group had read them.

A gap is open while the group's position is still before it, and is worked out from the offsets. It is written to the
position_log before the position moves past it, so the count is the same before, during and after a restart.
"""

import logging
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.inspector import Inspector, Partition, partitions_of
from aer.producers.transport.positions.position_log import (
    END,
    Place,
    PositionLog,
    alert_entry,
    gap_entry,
    position_entry,
)
from aer.producers.transport.publisher import Outgoing
from aer.producers.wording import counted
from aer.schemas.digests import derived_id
from aer.schemas.errors import Outage
from aer.schemas.fields import now
from aer.schemas.monitoring import Alert
from aer.schemas.topics import ALERTS, Topic

log = logging.getLogger("aer")

MISSED_MESSAGES = "missed_messages"
NO_END = sys.maxsize
_AGENT = "aer"
_WATCH_SECONDS = 5.0

Gaps = Mapping[Place, range]


class Subscription(NamedTuple):
    """A consumer group and what it reads. `advice` says how to recover what it misses.

    A group that is new answers only for what no group whose name begins with `peers` has read.
    """

    group: str
    topics: Collection[Topic]
    service: str
    advice: str
    peers: str


class MissedMessages:
    """Finds and announces gaps.

    For one thread. Every method raises `Outage` if Kafka does not answer, and can then be called again.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.inspector = Inspector(cluster)
        self.position_log = PositionLog(cluster, self.inspector)
        self._cluster = cluster

    def count(self, reader: Subscription) -> dict[Place, int]:
        """How many messages the group has ever missed in each place. It writes nothing."""
        gaps = defaultdict(list, {place: [gap] for place, gap in self._open_gaps(reader).items()})
        for (place, start), stop in self.position_log.gaps[reader.group].items():
            gaps[place].append(range(start, stop))
        return {place: size for place, ranges in gaps.items() if (size := _size_of_union(ranges))}

    def record(self, reader: Subscription, unseen: Mapping[Partition, range] | None = None) -> None:
        """Announces the open gaps and writes them down, after which the group may move past them.

        `unseen` is for a running consumer: in each partition, the only offsets that it can have missed.
        """
        gaps = self._open_gaps(reader, unseen)
        self._announce(reader, gaps, always_log=True)
        self.position_log.write([gap_entry(reader.group, place, gap) for place, gap in gaps.items() if gap])
        known = self.position_log.positions[reader.group]
        moved = {place: gap.stop for place, gap in gaps.items() if gap or place not in known}
        self.position_log.write([position_entry(reader.group, place, offset) for place, offset in moved.items()])

    def acknowledge(self, reader: Subscription) -> None:
        """Resolves the group's alerts. What it misses from now on raises a new one."""
        if any(self._open_gaps(reader).values()):
            self.record(reader)
            self.position_log.refresh()
        for alert in self.position_log.alerts[reader.group].values():
            self._send(reader, alert.model_copy(update={"resolved_at": now(), "resolution": "It was acknowledged."}))

    def note_ends(self) -> None:
        """Writes down how long each partition is, which no one could ask once its topic was deleted."""
        self.position_log.refresh()
        topics = self.inspector.topics(
            {place.topic for known in self.position_log.positions.values() for place in known}
        )
        ends = self.inspector.end_offsets(partitions_of(topics))
        if self.inspector.topics(topics) == topics:
            places = {Place(name, topics[name].topic_id, number): end for (name, number), end in ends.items()}
            grown = (place for place, end in places.items() if end > self.position_log.furthest(place))
            self.position_log.write([position_entry(END, place, places[place]) for place in grown])

    def watch(self, readers: Collection[Subscription], stop: threading.Event) -> None:
        """Until `stop`, notes the partitions' ends, and alerts for `readers` that are stopped or stuck behind a gap."""
        before: dict[str, Gaps] = {}
        while not stop.wait(_WATCH_SECONDS):
            try:
                self.position_log.refresh()
                if abs(time.time() - self.position_log.ends_written_at) >= _WATCH_SECONDS:  # else another service has
                    self.note_ends()
                for reader in readers:
                    gaps, earlier = self._open_gaps(reader), before.get(reader.group, {})
                    # Not at first sight: a consumer may have the messages, and be about to commit.
                    if any(
                        gap and old and gap.start == old.start for p, gap in gaps.items() if (old := earlier.get(p))
                    ):
                        self._announce(reader, gaps, always_log=False)
                    before[reader.group] = gaps
            except Outage as error:  # the consumers report it
                log.debug("%s", error)

    def _open_gaps(self, reader: Subscription, unseen: Mapping[Partition, range] | None = None) -> dict[Place, range]:
        """For each place, from the group's position to the first message that is left. Most are empty.

        The position is read last, so that a group which is keeping up never seems to be behind.
        """
        topics = self.inspector.topics(map(self._cluster.name, reader.topics))
        firsts = self.inspector.first_offsets(partitions_of(topics))
        committed = self.inspector.committed(reader.group, firsts)
        self.position_log.refresh()
        known, gaps = self.position_log.positions[reader.group], {}
        for (name, number), first in firsts.items():
            place = Place(name, topics[name].topic_id, number)
            possible = (unseen or {}).get((name, number), range(NO_END))
            stop = min(first, possible.stop)
            if place in known or (name, number) in committed:
                start = max(known.get(place, 0), committed.get((name, number), 0), possible.start)
            else:
                start = min(self.position_log.furthest(place, reader.peers), stop)
            gaps[place] = range(start, max(start, stop))
        alive = {topic.topic_id for topic in self.inspector.topics({place.topic for place in known}).values()}
        deleted = (place for place in known if place.topic_id not in alive)
        return gaps | {place: range(known[place], self.position_log.furthest(place)) for place in deleted}

    def _announce(self, reader: Subscription, gaps: Gaps, *, always_log: bool) -> None:
        """Raises one alert for all the gaps that open while a group is stopped, so it pages once."""
        ids = sorted(derived_id(MISSED_MESSAGES, reader.group, *place, gap.start) for place, gap in gaps.items() if gap)
        if not ids:
            return
        firing = self.position_log.alerts[reader.group]
        alert_id = next(filter(firing.__contains__, ids), ids[0])
        message = describe(reader, {place: len(gap) for place, gap in gaps.items()})
        is_news = alert_id not in firing or firing[alert_id].message != message
        if is_news or always_log:
            log.error("%s: %s", MISSED_MESSAGES, message)
        if is_news:
            said = {"rule": MISSED_MESSAGES, "severity": "critical", "message": message}
            self._send(reader, Alert(alert_id=alert_id, agent=_AGENT, raised_at=now(), **said))  # type: ignore[arg-type]

    def _send(self, reader: Subscription, alert: Alert) -> None:
        self.position_log.write([Outgoing.of(ALERTS, alert.agent, alert)])
        self.position_log.write([alert_entry(reader.group, alert)])


def describe(reader: Subscription, missed: Mapping[Place, int]) -> str:
    by_topic = Counter[str]()
    for place, count in missed.items():
        by_topic[place.topic] += count
    what = ", ".join(f"{counted(count, 'message')} of {topic}" for topic, count in sorted(by_topic.items()) if count)
    return f"{reader.service} missed {what}, which Kafka removed unread. {reader.advice}"


def _size_of_union(ranges: Iterable[range]) -> int:
    size = reached = 0
    for each in sorted(ranges, key=lambda each: each.start):
        size += len(range(max(each.start, reached), each.stop))
        reached = max(reached, each.stop)
    return size
