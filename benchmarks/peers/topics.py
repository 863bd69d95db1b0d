"""A benchmark's own Kafka topics: filling them with real events, and telling when a group has read them all."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.publisher import Outgoing, Publisher
from aer.producers.transport.schema_catalog import SchemaCatalog
from aer.schemas.codec import current_schema
from aer.schemas.events import Event
from aer.schemas.topics import EVENTS, PUBLIC, Topic
from benchmarks.peers.completeness import check_count
from benchmarks.peers.harness import Harness
from benchmarks.peers.processes import AER, Running, output_of, program
from benchmarks.peers.workload import Run, event_count

_SEND_AT_ONCE = 10_000


class Lot(NamedTuple):
    """Runs, and the messages that the SDK made of them."""

    runs: Sequence[Run]
    messages: Sequence[Outgoing]


class Topics:
    """Kafka topics under a prefix of their own. They are deleted when the `with` block ends."""

    def __init__(self, harness: Harness) -> None:
        self.cluster = Cluster(harness.kafka, prefix=f"benchmark-{uuid.uuid4().hex[:8]}")
        self.folder = harness.folder()
        self.home = self.folder / "home"
        self.variables = {"AER_KAFKA": harness.kafka, "AER_TOPIC_PREFIX": self.cluster.prefix, "AER_HOME": self.home}
        self._admin = AdminClient(self.cluster.config())
        self._publisher = Publisher(self.cluster)
        self._groups: dict[str, str] = {}
        self.cluster.ensure_topics(PUBLIC)

    def __enter__(self) -> "Topics":
        return self

    def __exit__(self, *_: object) -> None:
        ours = [name for name in self._admin.list_topics(timeout=60).topics if name.startswith(self.cluster.prefix)]
        for deleted in self._admin.delete_topics(ours).values():
            with suppress(KafkaException):
                deleted.result()

    def start(self, command: str) -> Running:
        """Starts `aer process` or `aer sink`, with a session that outlasts a pause."""
        (self.folder / "aer.toml").write_text('kafka_options = { "session.timeout.ms" = 45000 }\n')
        return Running(*AER, command, folder=self.folder, **self.variables)

    def fill(self, messages: Sequence[Outgoing]) -> None:
        """Sends messages through aer's own producer, so that partitions and compression are those of a real topic."""
        for first in range(0, len(messages), _SEND_AT_ONCE):
            refused = self._publisher.publish(messages[first : first + _SEND_AT_ONCE])
            check_count("Kafka", "refusals", len(refused), 0)

    def read(self, topic: Topic) -> Iterator[Message]:
        return self.cluster.read_to_end(topic, dict.fromkeys(range(self.cluster.partition_count(topic)), 0))

    def decoded(self, topic: Topic, model: Any) -> Iterator[Any]:
        decoder = SchemaCatalog(self.cluster).decoder()
        return (decoder.decode(message.value(), model) for message in self.read(topic))

    def drained(self, group: str, *topics: Topic) -> bool:
        """Whether a consumer group has read everything.

        `group` is how its name begins. Its position is taken before the ends, since it writes before it commits.
        """
        if group not in self._groups:
            for each in self._admin.list_consumer_groups().result().valid:
                if each.group_id.startswith(f"{self.cluster.prefix}-{group}"):
                    self._groups[group] = each.group_id
            return False
        places = [TopicPartition(self.cluster.name(t), n) for t in topics for n in range(self.cluster.partitions)]
        question = ConsumerGroupTopicPartitions(self._groups[group], places)
        (answer,) = self._admin.list_consumer_group_offsets([question]).values()
        committed = sum(max(0, place.offset) for place in answer.result().topic_partitions)
        ends = self._admin.list_offsets({place: OffsetSpec.latest() for place in places})
        return committed == sum(end.result().offset for end in ends.values())


def encoded(harness: Harness, *lots: Sequence[Run]) -> list[Lot]:
    """Has the SDK record and ship the runs, and reads them back, so that a topic can be filled in a moment."""
    with Topics(harness) as topics:
        output_of(*program("aer_agent"), harness.saved(lots), folder=topics.folder, **topics.variables)
        messages = sorted(topics.read(EVENTS), key=Message.offset)
    found, schema = [], current_schema(Event)
    for runs in lots:
        keys = {run["id"].encode() for run in runs}
        found.append(Lot(runs, [Outgoing(EVENTS, m.key(), m.value(), schema) for m in messages if m.key() in keys]))
        check_count("Kafka", "events", len(found[-1].messages), event_count(runs))
    return found
