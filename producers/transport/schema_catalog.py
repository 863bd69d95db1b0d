"""Where writer schemas are found: the compacted schemas topic, and a schema registry if one is set."""

from functools import cached_property
from typing import TYPE_CHECKING

from aer.producers.transport.cluster import TIMEOUT_SECONDS, Cluster
from aer.schemas.codec import Decoder
from aer.schemas.errors import Halt, Outage
from aer.schemas.topics import SCHEMAS

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import SchemaRegistryClient


class SchemaCatalog:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._published: dict[bytes, str] = {}
        self._read_to: dict[str, int] = {}  # by the id of the topic

    def decoder(self) -> Decoder:
        return Decoder(self._by_fingerprint, self._by_registry_id if self._cluster.registry else None)

    def register(self, topic: str, schema: str) -> int:
        """The registry's id for `schema`, under the subject that Confluent's clients expect."""
        registry = self._registry
        from confluent_kafka.schema_registry import Schema

        try:
            return registry.register_schema(f"{topic}-value", Schema(schema, "AVRO"))
        except Exception as error:  # the client lets its HTTP library's errors through
            raise Outage(f"the schema registry did not accept the schema for {topic}: {error}") from error

    def _by_fingerprint(self, fingerprint: bytes) -> str | None:
        key = fingerprint.hex().encode()
        if key not in self._published:
            # A producer publishes its schema before its first message, so what is not there now does not exist.
            self._read_published()
        return self._published.get(key)

    def _read_published(self) -> None:
        from aer.producers.transport.inspector import Inspector

        for topic in Inspector(self._cluster).topics([self._cluster.name(SCHEMAS)]).values():
            for message in self._cluster.read_to_end(SCHEMAS, {0: self._read_to.get(topic.topic_id, 0)}):
                self._published[message.key() or b""] = (message.value() or b"").decode(errors="replace")
                self._read_to[topic.topic_id] = (message.offset() or 0) + 1

    def _by_registry_id(self, schema_id: int) -> str | None:
        registry = self._registry
        try:
            return registry.get_schema(schema_id).schema_str if schema_id < 2**31 else None
        except Exception as error:
            if getattr(error, "http_status_code", None) == 404:
                return None
            raise Outage(f"the schema registry did not return schema {schema_id}: {error}") from error

    @cached_property
    def _registry(self) -> "SchemaRegistryClient":
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            return SchemaRegistryClient.new_client({"url": self._cluster.registry, "timeout": TIMEOUT_SECONDS})
        except ImportError as error:
            raise Halt('AER_SCHEMA_REGISTRY needs the "registry" extra: aer-backbone[registry]') from error


def decoder_for(cluster: Cluster | None) -> Decoder:
    """A decoder that finds schemas in the cluster. Without one, it knows only those that this release ships."""
    return SchemaCatalog(cluster).decoder() if cluster else Decoder()
