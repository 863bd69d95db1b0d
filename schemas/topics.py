"""The Kafka topics, as data."""

from dataclasses import dataclass, field

MAX_MESSAGE_BYTES = 16 * 2**20  # twice the largest event, so that one fits inside a dead letter
_DAY_MS = 24 * 60 * 60 * 1000


@dataclass(frozen=True)
class Topic:
    suffix: str
    config: dict[str, str] = field(default_factory=dict, hash=False)
    single_partition: bool = False

    def name(self, prefix: str) -> str:
        return f"{prefix}.{self.suffix}"


# Silence is measured from the broker's clock, so an agent whose own clock is wrong is not abandoned.
EVENTS = Topic("events", {"retention.ms": str(7 * _DAY_MS), "message.timestamp.type": "LogAppendTime"})
RUNS = Topic("runs", {"retention.ms": str(7 * _DAY_MS)})
METRICS = Topic("metrics", {"retention.ms": str(7 * _DAY_MS)})
ALERTS = Topic("alerts", {"retention.ms": str(30 * _DAY_MS)})
DEAD_LETTERS = Topic("dead-letters", {"retention.ms": str(30 * _DAY_MS)}, single_partition=True)
SCHEMAS = Topic("schemas", {"cleanup.policy": "compact"}, single_partition=True)

# Between the stages of `aer process`.
RUN_NEWS = Topic("run-news", {"retention.ms": str(7 * _DAY_MS)})
CONTRIBUTIONS = Topic("contributions", {"retention.ms": str(7 * _DAY_MS)})

# From `aer process` to the sink. Agents never create it, so one with no right to create topics is not held up.
REVISIONS = Topic("revisions", {"retention.ms": str(7 * _DAY_MS)})

# How far each consumer group has read, and what it missed. Short segments, since only closed ones are compacted.
POSITIONS = Topic("positions", {"cleanup.policy": "compact", "segment.ms": "600000"}, single_partition=True)

# The digests of erased ids, for a store that is filled after the erasures themselves have left the events topic.
ERASURES = Topic("erasures", {"cleanup.policy": "compact"}, single_partition=True)

PUBLIC = (EVENTS, RUNS, METRICS, ALERTS, DEAD_LETTERS, SCHEMAS)
