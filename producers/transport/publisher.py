"""Sends messages to Kafka and waits until the brokers have them."""

import ctypes
import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException, Producer

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.inspector import Inspector, TopicInfo
from aer.producers.transport.schema_catalog import SchemaCatalog
from aer.schemas.codec import WriterSchema, current_schema, encode, to_confluent
from aer.schemas.errors import Outage
from aer.schemas.fields import Record
from aer.schemas.topics import MAX_MESSAGE_BYTES, PUBLIC, SCHEMAS, Topic

_PATIENCE_SECONDS = 30
_DESCRIBE_SECONDS = 2
_NEVER_ACCEPTED = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD)
_kind = attrgetter("topic", "schema")


class Outgoing(NamedTuple):
    """A message to publish. With a `schema`, `value` is single-object Avro. Partition -1 means by key."""

    topic: Topic
    key: bytes
    value: bytes | None
    schema: WriterSchema | None = None
    partition: int = -1
    headers: dict[str, Any] | None = None

    @classmethod
    def of(cls, topic: Topic, key: str, message: Record) -> Self:
        return cls(topic, key.encode(), encode(message), current_schema(type(message)))


class Publisher:
    """An idempotent producer. It creates the topics and publishes each writer schema before its first use."""

    def __init__(self, cluster: Cluster, topics: Iterable[Topic] = PUBLIC) -> None:
        self._cluster = cluster
        self._topics = tuple(topics)
        self._catalog = SchemaCatalog(cluster)
        self._producer: Producer | None = None
        self._described: dict[str, TopicInfo] | None = None
        self._registry_ids: dict[tuple[str, bytes], int | None] = {}

    def publish(self, messages: Sequence[Outgoing]) -> dict[int, str]:
        """Sends messages and waits for Kafka. Returns, by index, the reason for each that it will never accept.

        After `Outage` any of them may or may not have arrived, and the caller must send them all again.
        """
        try:
            with self._cluster.reachable():
                framed = [*chain.from_iterable(self._framed(*kind, alike) for kind, alike in groupby(messages, _kind))]
                refused = self._send(framed)
                # A broker refuses a whole batch for one message, so each gets a try of its own.
                return {index: reason for index in refused for reason in self._send([framed[index]]).values()}
        except BaseException:
            if self._producer is not None:
                self._producer.purge()
            self._producer = None  # start afresh: the error may be fatal to this producer, or the topics gone
            self._registry_ids.clear()
            raise

    def abandon(self) -> None:
        """Leaks the producer, in a forked child, where destroying it would wait for threads that no longer exist."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._producer))

    def _framed(self, topic: Topic, schema: WriterSchema | None, messages: Iterable[Outgoing]) -> Iterable[Outgoing]:
        if schema is None:
            return messages
        if (subject := (topic.suffix, schema.fingerprint)) not in self._registry_ids:
            self._registry_ids[subject] = self._announce(topic, schema)
        if (schema_id := self._registry_ids[subject]) is None:
            return messages
        return (each._replace(value=each.value and to_confluent(each.value, schema_id)) for each in messages)

    def _announce(self, topic: Topic, schema: WriterSchema) -> int | None:
        self._send([Outgoing(SCHEMAS, schema.fingerprint.hex().encode(), schema.text.encode(), partition=0)])
        return self._catalog.register(self._cluster.name(topic), schema.text) if self._cluster.registry else None

    def _send(self, messages: Sequence[Outgoing]) -> dict[int, str]:
        producer = self._connect() if self._producer is None else self._producer
        errors: dict[int, KafkaError] = {}

        def note(index: int, error: KafkaError | None, _message: object) -> None:
            if error is not None:
                errors[index] = error

        named, name = None, ""
        for index, (topic, key, value, _, partition, headers) in enumerate(messages):
            if topic is not named:
                named, name = topic, self._cluster.name(topic)
            try:
                produce = producer.produce if headers is None else partial(producer.produce, headers=headers)
                produce(name, value, key, partition, partial(note, index))  # a keyword would add a microsecond
            except KafkaException as error:
                errors[index] = error.args[0]
        waiting, deadline = len(messages), time.monotonic() + _PATIENCE_SECONDS
        while left := producer.flush(1.0):
            if left < waiting:
                waiting, deadline = left, time.monotonic() + _PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT, f"no answer for {_PATIENCE_SECONDS} s"))
            elif self._describe() not in (None, self._described):  # the client would wait minutes for the new one
                raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, "a topic was deleted"))
        for failure in errors.values():
            if failure.code() not in _NEVER_ACCEPTED:
                raise KafkaException(failure)
        return {index: failure.str() for index, failure in errors.items()}

    def _describe(self) -> dict[str, TopicInfo] | None:
        """Describes the publisher's topics. None if Kafka does not say."""
        try:
            return Inspector(self._cluster, _DESCRIBE_SECONDS).topics(map(self._cluster.name, self._topics))
        except Outage:
            return None

    def _connect(self) -> Producer:
        self._cluster.ensure_topics(self._topics)
        self._described = self._describe()
        config = self._cluster.config(
            enable_idempotence=True,
            delivery_report_only_error=True,
            partitioner="murmur2_random",  # as Java and aiokafka clients partition
            message_max_bytes=MAX_MESSAGE_BYTES,
            message_timeout_ms=0,  # never one by one: what arrives of a batch must be a prefix of it, with no gap
            queue_buffering_max_messages=0,  # unlimited: callers send one bounded batch at a time
        )
        self._producer = Producer({"compression.type": "lz4", **config})
        return self._producer
