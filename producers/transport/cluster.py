"""A Kafka cluster: how every client reaches it, and its topics."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aer.schemas.errors import Outage
from aer.schemas.received import Raw
from aer.schemas.topics import EVENTS, MAX_MESSAGE_BYTES, RUNS, Topic

if TYPE_CHECKING:
    from confluent_kafka import Consumer, Message, TopicPartition

TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class Cluster:
    """How to reach a Kafka cluster.

    `options` are librdkafka properties, such as sasl.username. confluent-kafka is imported on first use.
    """

    bootstrap: str
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    prefix: str = "aer"
    partitions: int = 6
    registry: str | None = field(default=None, repr=False)
    _last_error: list[str] = field(default_factory=list, compare=False, repr=False)

    def name(self, topic: Topic) -> str:
        return topic.name(self.prefix)

    def config(self, **properties: Any) -> dict[str, Any]:
        """A client's configuration. Underscores in the argument names stand for dots."""
        own = {name.replace("_", "."): value for name, value in properties.items()}
        quiet = {"log_level": 0, "error_cb": self._note_error}
        # A broker would make a deleted topic again with its own defaults, such as one partition.
        return {**quiet, "allow.auto.create.topics": False, **self.options, "bootstrap.servers": self.bootstrap, **own}

    @contextmanager
    def reachable(self) -> Iterator[None]:
        """Turns a client's failure into an `Outage` that names the cause, such as a refused password."""
        from confluent_kafka import KafkaException

        try:
            yield
        except KafkaException as error:
            causes = [error.args[0].str(), *self._last_error]
            raise Outage(f"Kafka at {self.bootstrap}: {'; '.join(causes)}") from error

    def ensure_topics(self, topics: Iterable[Topic]) -> None:
        """Creates what is missing. A new topic gets as many partitions as the events topic has, or had."""
        from confluent_kafka import KafkaError, KafkaException
        from confluent_kafka.admin import AdminClient
        from confluent_kafka.cimpl import NewTopic

        with self.reachable():
            admin = AdminClient(self.config(allow_auto_create_topics=True))  # for the mock
            try:
                existing = admin.list_topics(timeout=TIMEOUT_SECONDS)
            finally:
                admin.poll(0)  # hands the cause of a failure to _note_error
            if is_mock(existing):
                for topic in topics:  # it creates what is asked about
                    admin.list_topics(self.name(topic), timeout=TIMEOUT_SECONDS)
                return
            alike = (existing.topics.get(self.name(topic)) for topic in (EVENTS, RUNS))
            partitions = next((len(each.partitions) for each in alike if each and each.partitions), self.partitions)
            missing = [
                NewTopic(
                    self.name(topic),
                    num_partitions=1 if topic.single_partition else partitions,
                    config={"max.message.bytes": str(MAX_MESSAGE_BYTES), **topic.config},
                )
                for topic in topics
                if self.name(topic) not in existing.topics
            ]
            for created in admin.create_topics(missing, request_timeout=TIMEOUT_SECONDS).values() if missing else ():
                try:
                    created.result()
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                        raise

    def consumer(self, group: str, **properties: Any) -> "Consumer":
        """A consumer whose offsets move only when told to."""
        from confluent_kafka import Consumer

        fixed = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "fetch_wait_max_ms": 50}
        with self.reachable():
            return Consumer(self.config(group_id=f"{self.prefix}-{group}", **fixed | properties))

    def partition_count(self, topic: Topic) -> int:
        with self.reachable(), closing(self.consumer("reader")) as consumer:
            if not (numbers := self._partitions(consumer, topic)):
                raise Outage(f"Kafka at {self.bootstrap} has no topic {self.name(topic)} yet")
            return len(numbers)

    def unread(self, group: str, topic: Topic) -> dict[int, range]:
        """For each partition, the offsets that `group` has not committed. Empty if the topic does not exist."""
        from confluent_kafka import TopicPartition

        with self.reachable(), closing(self.consumer(group)) as consumer:
            asked = [TopicPartition(self.name(topic), number) for number in self._partitions(consumer, topic)]
            unread = {}
            for partition in consumer.committed(asked, timeout=TIMEOUT_SECONDS) if asked else ():
                low, high = _watermarks(consumer, partition)
                unread[partition.partition] = range(max(low, partition.offset), high)
            return unread

    def has_members(self, group: str) -> bool:
        from confluent_kafka.admin import AdminClient

        with self.reachable():
            admin, name = AdminClient(self.config()), f"{self.prefix}-{group}"
            return bool(admin.describe_consumer_groups([name], request_timeout=TIMEOUT_SECONDS)[name].result().members)

    def skip_to_end(self, group: str, topic: Topic) -> None:
        """Moves a group's offsets to the end of a topic. The group must have no members."""
        from confluent_kafka import TopicPartition

        ends = [TopicPartition(self.name(topic), n, unread.stop) for n, unread in self.unread(group, topic).items()]
        with self.reachable(), closing(self.consumer(group)) as consumer:
            consumer.commit(offsets=ends, asynchronous=False)

    def read_unread(self, group: str, topic: Topic) -> Iterator[Raw]:
        """What `group` has yet to commit, read without moving it."""
        starts = {number: unread.start for number, unread in self.unread(group, topic).items() if unread}
        return map(raw_message, self.read_to_end(topic, starts))

    def read_to_end(self, topic: Topic, starts: Mapping[int, int]) -> Iterator["Message"]:
        """The messages of some partitions, from the given offsets to their present ends, outside any group."""
        from confluent_kafka import KafkaError, KafkaException, TopicPartition

        with self.reachable(), closing(self.consumer("reader", enable_partition_eof=True)) as consumer:
            unfinished = {number: TopicPartition(self.name(topic), number, start) for number, start in starts.items()}
            consumer.assign(list(unfinished.values()))
            while unfinished:
                message = consumer.poll(TIMEOUT_SECONDS)
                if message is None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"timed out reading {self.name(topic)}"))
                if (error := message.error()) is None:
                    yield message
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif finished := unfinished.pop(message.partition() or 0, None):
                    consumer.pause([finished])

    def _partitions(self, consumer: "Consumer", topic: Topic) -> list[int]:
        try:
            return list(consumer.list_topics(self.name(topic), TIMEOUT_SECONDS).topics[self.name(topic)].partitions)
        finally:
            consumer.poll(0)

    def _note_error(self, error: Any) -> None:
        if error.name() != "_ALL_BROKERS_DOWN":  # that one follows the real cause and would hide it
            self._last_error[:] = [error.str()]


def _watermarks(consumer: "Consumer", partition: "TopicPartition") -> tuple[int, int]:
    """A partition's first and end offsets.

    A partition has no leader for a moment after it is made or moved, and the client does not try again.
    """
    from confluent_kafka import KafkaException

    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return consumer.get_watermark_offsets(partition, timeout=TIMEOUT_SECONDS)
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
            consumer.list_topics(partition.topic, TIMEOUT_SECONDS)


def is_mock(metadata: Any) -> bool:
    """Whether this is librdkafka's mock cluster, which answers no request to create or describe topics."""
    return str(metadata.cluster_id).startswith("mockCluster")


def raw_message(message: "Message") -> Raw:
    where = (message.topic() or "", message.partition() or 0, message.offset() or 0)
    return Raw.from_kafka(*where, message.key(), message.value(), message.timestamp()[1])
