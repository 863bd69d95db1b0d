"""Copying all that Kafka holds under one prefix to JSON data, and from there to another prefix."""

from contextlib import closing

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from tests.commands import eventually

TIMEOUT = 60


def read_topics(bootstrap, prefix):
    """Each topic's own settings and its partitions' messages, by the name after the prefix."""
    admin, topics = AdminClient({"bootstrap.servers": bootstrap}), {}
    for name, topic in sorted(admin.list_topics(timeout=TIMEOUT).topics.items()):
        if name.startswith(f"{prefix}."):
            (described,) = admin.describe_configs([ConfigResource("topic", name)]).values()
            topics[name.removeprefix(prefix)] = {
                "config": {key: entry.value for key, entry in described.result().items() if entry.source == 1},
                "partitions": [list(read_partition(bootstrap, name, number)) for number in sorted(topic.partitions)],
            }
    return topics


def read_partition(bootstrap, topic, number):
    with closing(_consumer(bootstrap, f"{topic}-copier")) as consumer:
        consumer.assign([TopicPartition(topic, number, 0)])
        while (message := consumer.poll(TIMEOUT)).error() is None:
            headers = [[name, _text(value)] for name, value in message.headers() or ()]
            yield {"key": _text(message.key()), "value": _text(message.value()), "headers": headers}
        assert message.error().code() == KafkaError._PARTITION_EOF, message.error()


def read_offsets(bootstrap, prefix):
    """Each group's committed offsets, as [topic, partition, offset]."""
    admin, groups = AdminClient({"bootstrap.servers": bootstrap}), {}
    for name in sorted(group.group_id for group in admin.list_consumer_groups().result().valid):
        if name.startswith(f"{prefix}-"):
            committed = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(name)])[name].result()
            groups[name.removeprefix(prefix)] = sorted(
                [each.topic.removeprefix(prefix), each.partition, each.offset] for each in committed.topic_partitions
            )
    return groups


def write_topics(bootstrap, prefix, topics):
    """Each message gets the offset that it had, because the topics are new and nothing had been compacted."""
    admin, producer = AdminClient({"bootstrap.servers": bootstrap}), _producer(bootstrap)
    new = [NewTopic(prefix + name, len(each["partitions"]), config=each["config"]) for name, each in topics.items()]
    for created in admin.create_topics(new).values():
        created.result()
    eventually(lambda: {topic.topic for topic in new} <= set(admin.list_topics(timeout=TIMEOUT).topics))
    errors = []
    for name, topic in topics.items():
        for number, messages in enumerate(topic["partitions"]):
            for message in messages:
                producer.produce(
                    prefix + name,
                    key=_bytes(message["key"]),
                    value=_bytes(message["value"]),
                    headers=[(header, _bytes(value)) for header, value in message["headers"]],
                    partition=number,
                    on_delivery=lambda error, _: errors.append(error),
                )
    assert (producer.flush(TIMEOUT), set(errors)) == (0, {None})


def write_offsets(bootstrap, prefix, groups):
    for name, offsets in groups.items():
        with closing(_consumer(bootstrap, prefix + name)) as consumer:
            partitions = [TopicPartition(prefix + topic, number, offset) for topic, number, offset in offsets]
            consumer.commit(offsets=partitions, asynchronous=False)


def send(bootstrap, topic, key, value):
    producer = _producer(bootstrap)
    producer.produce(topic, key=key, value=value)
    assert producer.flush(TIMEOUT) == 0


def _producer(bootstrap):
    return Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})


def _consumer(bootstrap, group):
    settings = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    return Consumer({"bootstrap.servers": bootstrap, "group.id": group, **settings})


# Latin-1 maps bytes to characters one to one, and leaves the texts within them searchable.
def _text(data):
    return None if data is None else data.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")
