"""The aer command with a planted fault: the sink commits each batch before it writes it."""

from aer.__main__ import main
from aer.sinks import kafka_sink

careful = kafka_sink._next_batch


def commit_first(consumer, seconds, is_behind):
    batch, fullness = careful(consumer, seconds, is_behind)
    if batch:
        kafka_sink._commit(consumer, {at: of[-1] + 1 for at, of in kafka_sink._offsets(batch).items()})
    return batch, fullness


if __name__ == "__main__":
    kafka_sink._next_batch = commit_first
    main()
