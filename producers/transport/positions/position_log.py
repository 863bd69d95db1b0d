"""The positions topic: what Kafka itself forgets when a group's offsets expire or a topic is deleted.

It is compacted, and its keys and values are JSON:

    ["position", group, topic, topic id, partition]       the offset that the group has reached
    ["gap", group, topic, topic id, partition, offset]    the end of the messages that it missed from there
    ["alert", group, alert id]                            an alert about a gap, until it is acknowledged
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.inspector import Inspector
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.schemas.errors import Halt
from aer.schemas.monitoring import Alert
from aer.schemas.topics import ALERTS, POSITIONS, SCHEMAS

END = ""
"""In place of a group: its position is the end of a partition, when that was last seen."""


class Place(NamedTuple):
    """Where an offset has a meaning: one partition, in one life of a topic."""

    topic: str
    topic_id: str
    partition: int


class PositionLog:
    """The entries by group, as of the last `refresh`."""

    def __init__(self, cluster: Cluster, inspector: Inspector) -> None:
        self.positions: defaultdict[str, dict[Place, int]] = defaultdict(dict)
        self.gaps: defaultdict[str, dict[tuple[Place, int], int]] = defaultdict(dict)
        self.alerts: defaultdict[str, dict[str, Alert]] = defaultdict(dict)
        self.ends_written_at = 0.0
        self._cluster = cluster
        self._inspector = inspector
        self._publisher = Publisher(cluster, [POSITIONS, ALERTS, SCHEMAS])
        self._read_to: dict[str, int] = {}

    def refresh(self) -> None:
        name = self._cluster.name(POSITIONS)
        if (topic := self._inspector.topics([name]).get(name)) is None:
            return
        start = self._read_to.get(topic.topic_id, 0)
        if self._inspector.end_offsets([(name, 0)])[name, 0] > start:
            for message in self._cluster.read_to_end(POSITIONS, {0: start}):
                with suppress(ValueError, TypeError):  # an entry that aer did not write
                    kind, group, *about = json.loads(message.key() or b"")
                    self._take(kind, group, about, json.loads(message.value() or b"null"))
                    if group == END:
                        self.ends_written_at = message.timestamp()[1] / 1_000
                self._read_to[topic.topic_id] = (message.offset() or 0) + 1

    def write(self, messages: Sequence[Outgoing]) -> None:
        for reason in self._publisher.publish(messages).values() if messages else ():
            raise Halt(f"Kafka refused a message for {self._cluster.name(POSITIONS)} ({reason})")

    def furthest(self, place: Place, groups_beginning: str = "") -> int:
        """The highest position of those groups. Of all groups, it is the known end of the place."""
        positions = (of for group, of in self.positions.items() if group.startswith(groups_beginning))
        return max((of.get(place, 0) for of in positions), default=0)

    def _take(self, kind: str, group: str, about: list[Any], value: Any) -> None:
        if kind == "position":
            place = Place(*about)  # a lower one is from a consumer that had lost the partition
            self.positions[group][place] = max(value, self.positions[group].get(place, 0))
        elif kind == "gap":
            *where, start = about
            gap = Place(*where), int(start)
            self.gaps[group][gap] = max(value, self.gaps[group].get(gap, 0))
        elif kind == "alert":
            (alert_id,) = about
            self.alerts[group].pop(alert_id, None)
            if value is not None:
                self.alerts[group][alert_id] = Alert.model_validate(value)


def position_entry(group: str, place: Place, offset: int) -> Outgoing:
    return _entry(["position", group, *place], offset)


def gap_entry(group: str, place: Place, missed: range) -> Outgoing:
    return _entry(["gap", group, *place, missed.start], missed.stop)


def alert_entry(group: str, alert: Alert) -> Outgoing:
    return _entry(["alert", group, alert.alert_id], None if alert.resolved_at else alert.model_dump())


def _entry(key: list[object], value: object) -> Outgoing:
    return Outgoing(POSITIONS, json.dumps(key).encode(), None if value is None else json.dumps(value).encode(), None, 0)
