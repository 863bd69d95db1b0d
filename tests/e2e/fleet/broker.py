"""What retention and operators do to a broker, by Kafka's own admin client."""

from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.commands import eventually


class Broker:
    """Topics go by their suffixes, such as "events"."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._admin = AdminClient({"bootstrap.servers": cluster.bootstrap})

    def expire_messages(self, suffix):
        """Removes all that the topic holds, as retention would, and returns how many messages that was."""
        name = f"{self._cluster.prefix}.{suffix}"
        partitions = self._admin.list_topics(timeout=30).topics[name].partitions
        with closing(Consumer({"bootstrap.servers": self._cluster.bootstrap, "group.id": name})) as consumer:
            held = {n: range(*consumer.get_watermark_offsets(TopicPartition(name, n), 30)) for n in partitions}
        _done(self._admin.delete_records([TopicPartition(name, n, offsets.stop) for n, offsets in held.items()]))
        return sum(map(len, held.values()))

    def expire_offsets(self, group):
        _done(self._admin.delete_consumer_groups([f"{self._cluster.prefix}-{group}"]))

    def delete(self, *suffixes):
        _done(self._admin.delete_topics([f"{self._cluster.prefix}.{suffix}" for suffix in suffixes]))

    def recreate(self, *suffixes):
        self.delete(*suffixes)
        self.create(*suffixes)

    def create(self, *suffixes):
        """Unless aer has been quicker."""
        names = {f"{self._cluster.prefix}.{suffix}" for suffix in suffixes}
        for created in self._admin.create_topics([NewTopic(n, self._cluster.partitions) for n in names]).values():
            if (error := created.exception()) and error.args[0].name() != "TOPIC_ALREADY_EXISTS":
                raise KafkaException(error)
        eventually(lambda: names <= self._admin.list_topics(timeout=30).topics.keys())


def _done(futures):
    for future in futures.values():
        future.result()
