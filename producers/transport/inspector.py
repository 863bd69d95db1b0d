"""Asks a Kafka cluster about its topics and offsets."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from aer.producers.transport.cluster import TIMEOUT_SECONDS, Cluster, is_mock

T = TypeVar("T")
Partition = tuple[str, int]

_FIRST, _END = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
# What a broker says for a moment after a partition is made or moved. The client does not try again.
_SETTLING = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)


class TopicInfo(NamedTuple):
    """A topic as Kafka describes it.

    One that is made again has a new `topic_id`, and its offsets start again from 0.
    """

    topic_id: str
    partitions: int


class Inspector:
    """Asks Kafka about topics and offsets.

    Topics go by their full names. Every method raises `Outage` if Kafka does not answer in `timeout` seconds.
    """

    def __init__(self, cluster: Cluster, timeout: float = TIMEOUT_SECONDS) -> None:
        self._cluster = cluster
        self._timeout = timeout
        self._admin: AdminClient | None = None
        self._is_mock = False

    def topics(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Describes the topics, leaving out those that do not exist."""
        return self._ask(partial(self._describe, sorted(names)))

    def first_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Each partition's oldest offset that retention has left."""
        return self._ask(partial(self._offsets, partitions, _FIRST)) if partitions else {}

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._ask(partial(self._offsets, partitions, _END)) if partitions else {}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """A group's committed offsets, without the partitions for which it has none, or whose offsets expired."""
        # Not through the admin client, which crashes the process if a broker answers that it is not the coordinator.
        with self._cluster.reachable(), closing(self._cluster.consumer(group)) as consumer:
            asked = [TopicPartition(*each) for each in partitions]
            found = consumer.committed(asked, timeout=self._timeout) if asked else []
            for error in filter(None, (each.error for each in found)):
                raise KafkaException(error)
        return {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}

    def _describe(self, names: list[str], admin: AdminClient) -> dict[str, TopicInfo]:
        if self._is_mock:
            listed = admin.list_topics(timeout=self._timeout).topics
            return {name: TopicInfo("", len(listed[name].partitions)) for name in names if name in listed}
        found = {}
        answers = admin.describe_topics(TopicCollection(names), request_timeout=self._timeout) if names else {}
        for name, answer in answers.items():
            try:
                found[name] = TopicInfo(str(answer.result().topic_id), len(answer.result().partitions))
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
        return found

    def _offsets(self, partitions: Iterable[Partition], spec: OffsetSpec, admin: AdminClient) -> dict[Partition, int]:
        asked = {TopicPartition(*each): spec for each in partitions}
        answers = admin.list_offsets(asked, request_timeout=self._timeout)
        return {(each.topic, each.partition): answer.result().offset for each, answer in answers.items()}

    def _ask(self, question: Callable[[AdminClient], T]) -> T:
        deadline = time.monotonic() + self._timeout
        with self._cluster.reachable():
            while True:
                admin = AdminClient(self._cluster.config()) if self._admin is None else self._admin
                try:
                    if self._admin is None:
                        self._is_mock = is_mock(admin.list_topics(timeout=self._timeout))
                        self._admin = admin
                    return question(admin)
                except KafkaException as error:
                    self._admin = None  # what it remembers of leaders may be the cause
                    if error.args[0].code() not in _SETTLING or time.monotonic() > deadline:
                        raise
                finally:
                    admin.poll(0)  # hands the cause of a failure to the cluster
                time.sleep(0.1)


def partitions_of(topics: dict[str, TopicInfo]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]
