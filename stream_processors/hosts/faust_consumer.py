"""Every override of Faust's internals, for faust-streaming 0.15.3 exactly.

Stock Faust spends about 250 µs on each message, and commits past messages whose processing or sends
failed. This consumer hands the agent one message for each fetch, and commits only the offsets
that the agent hands back. It fetches again only once the agent is done, so nothing is ever queued or skipped.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import aiokafka.client
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.tuples import ConsumerMessage

from aer.producers.transport.inspector import Partition
from aer.schemas.received import Raw
from aer.stream_processors.hosts.partition_worker import Fetch

log = logging.getLogger("aer")

_IDLE_SECONDS = 0.25  # an empty fetch is the tick that lets silent runs expire
_BURST, _LULL_SECONDS = 1_000, 0.04  # after so many messages, a shorter silence is a lull, and brings their checkpoint
_FRESH_SECONDS = 5
_FETCH_WAIT_MS = 100  # Faust fixes it at 1,500, and an idle partition then holds up the busy ones

# Asked about a deleted topic, a broker would make it again with its own defaults. aiokafka has no setting for this.
aiokafka.client.MetadataRequest = partial(aiokafka.client.MetadataRequest, allow_auto_topic_creation=False)


@dataclass
class Job:
    fetch: Fetch
    taken: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)


class FetchConsumer(driver.Consumer):
    _job: Job | None = None
    _positioned_for: int | None = None
    _uncommitted = 0

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Any]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
        epoch = self.app.rebalancing_count
        if self.should_stop or self.app.rebalancing or not self.assignment():
            await self.sleep(_IDLE_SECONDS)
            return
        if self._positioned_for != epoch:
            self._client._fetcher._fetch_max_wait_ms = _FETCH_WAIT_MS
            await self.seek_to_committed()
        self._positioned_for = None  # unless this fetch is handled, the next starts from the committed offsets
        records, _ = await self._wait_next_records(_LULL_SECONDS if self._uncommitted >= _BURST else _IDLE_SECONDS)
        if self._interrupted(epoch):
            return
        job = self._job = Job(self._fetch(epoch, records or {}))
        any_partition = next(iter(self.assignment()))
        yield any_partition, self._message(any_partition, job)
        while not job.done.is_set():
            if self._interrupted(epoch) and not job.taken:  # Faust has dropped it from the agent's queue
                job.done.set()
                return
            await self.wait(job.done, timeout=_IDLE_SECONDS)  # type: ignore[arg-type]
            if self.should_stop:
                return
        self._positioned_for = epoch

    async def finish(self, job: Job, committable: Mapping[Partition, int]) -> None:
        offsets = {TopicPartition(*partition): offset for partition, offset in committable.items()}
        fetched = sum(map(len, job.fetch.messages.values()))
        self._uncommitted = self._uncommitted + fetched if fetched and not offsets else 0
        if offsets:
            await self._thread.call_thread(self._commit_in_thread, offsets)
        job.done.set()

    async def wait_empty(self) -> None:
        """Waits for the fetch in hand. Faust calls this before it gives up partitions, and before it stops."""
        if self._job is not None and self._job.taken:
            await self.wait(self._job.done)  # type: ignore[arg-type]

    async def perform_seek(self) -> None:
        """Does nothing.

        `getmany` seeks for itself. A seek from another task could land between a fetch and its handling.
        """

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Does nothing. Faust's watchdog counts acknowledgements, which are not used here, and would report stalls."""

    def _interrupted(self, epoch: int) -> bool:
        return self.should_stop or not self.flow_active or self.app.rebalancing_count != epoch

    def _fetch(self, epoch: int, records: Any) -> Fetch:
        ids = cast(Any, self.app).topic_ids
        messages = {
            (topic, number): [
                Raw.from_kafka(topic, number, record.offset, record.key, record.value, record.timestamp, ids[topic])
                for record in fetched
            ]
            for (topic, number), fetched in records.items()
            if fetched
        }
        next_offsets = {(tp[0], tp[1]): fetched[-1].offset + 1 for tp, fetched in records.items() if fetched}
        assigned = {(topic, number) for topic, number in self.assignment()}
        return Fetch(epoch, assigned, messages, next_offsets, self._drained())

    def _drained(self) -> set[Partition]:
        """Partitions read to their end as of a recent answer from the broker, so not during an outage."""
        assignment = self._client._subscription.subscription.assignment
        recently = (time.time() - _FRESH_SECONDS) * 1_000
        return {
            (tp.topic, tp.partition)
            for tp in assignment.tps
            if (state := assignment.state_value(tp)).has_valid_position
            and (state.timestamp or 0) > recently
            and state.position >= state.highwater
        }

    @property
    def _client(self) -> Any:
        return cast(Any, self._thread)._ensure_consumer()

    def _message(self, tp: TP, job: Job) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(*tp, 0, 0.0, 0, None, None, job, None, 0, 0, tp, generation_id=generation)  # type: ignore[arg-type]

    async def _commit_in_thread(self, offsets: dict[TopicPartition, int]) -> None:
        try:
            await self._client.commit(offsets)
        except KafkaError as error:  # the work is saved, so whoever reads these messages again finds nothing new
            log.warning("offsets were not committed: %s", type(error).__name__)


class Transport(driver.Transport):
    Consumer = FetchConsumer
