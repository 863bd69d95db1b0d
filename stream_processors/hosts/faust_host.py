"""The Faust host: `aer process`. Workers in one group share the partitions."""

import asyncio
import logging
import signal
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, cast

import faust

from aer.producers.transport.cluster import Cluster
from aer.producers.transport.positions.missed import MissedMessages
from aer.producers.transport.topic_watch import TopicsDeleted
from aer.schemas.errors import Halt
from aer.schemas.topics import MAX_MESSAGE_BYTES
from aer.stream_processors.hosts.faust_consumer import FetchConsumer, Job, Transport
from aer.stream_processors.hosts.partition_worker import GROUP, PartitionWorker, state_id
from aer.stream_processors.stage import Stages

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_RESCUE_SECONDS = 3


class _App(faust.App):
    topic_ids: Mapping[str, str]

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)


def run_worker(cluster: Cluster, stages: Stages, heartbeat: Callable[[], None]) -> None:
    """Runs until SIGINT, SIGTERM or an error, which moves no offset. It starts again when a topic is deleted."""
    credentials = _credentials(cluster.options)
    for name in (__name__, FetchConsumer.__module__):  # Faust logs its every move under its subclasses' modules
        logging.getLogger(name).setLevel(logging.WARNING)
    # Faust insists on a data folder.
    with tempfile.TemporaryDirectory(prefix="aer-faust-") as unused, _noting_ends(cluster):
        while True:
            worker = PartitionWorker(cluster, stages(state_id(cluster)))
            try:
                return asyncio.run(_serve(lambda: _build(cluster, credentials, unused), worker, heartbeat))
            except TopicsDeleted as deleted:
                if worker.stop.is_set():
                    return None
                worker.watch.await_return(deleted)
                if worker.refill_changelogs(deleted.names):
                    time.sleep(_RESCUE_SECONDS)  # for the other workers to do the same with their partitions
            finally:
                worker.close()


@contextmanager
def _noting_ends(cluster: Cluster) -> Iterator[None]:
    """Records the topics' end offsets meanwhile, so that a stopped sink can be told what a deleted topic held."""
    stop = threading.Event()
    with ThreadPoolExecutor(1, "aer-ends") as pool:
        noting = pool.submit(MissedMessages(cluster).watch, (), stop)
        try:
            yield
        finally:
            stop.set()
    noting.result()


def _build(cluster: Cluster, credentials: Any, datadir: str) -> _App:
    app = _App(
        f"{cluster.prefix}-{GROUP}",
        broker=[f"kafka://{server.strip().rpartition('://')[2]}" for server in cluster.bootstrap.split(",")],
        broker_credentials=credentials,
        broker_session_timeout=int(cluster.options.get("session.timeout.ms", 10_000)) / 1_000,
        broker_heartbeat_interval=1.0,
        broker_max_poll_records=5_000,
        consumer_max_fetch_size=MAX_MESSAGE_BYTES // 4,
        datadir=datadir,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )
    app.boot_strategy.enable_kafka_producer = False  # sends go through `Publisher`, which reports their failures
    return app


async def _serve(build: Callable[[], _App], worker: PartitionWorker, heartbeat: Callable[[], None]) -> None:
    app = build()
    app.topic_ids = {name: topic.topic_id for name, topic in worker.watch.topics.items()}
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def end(error: BaseException | None = None) -> None:
        if not isinstance(error, TopicsDeleted):  # then a checkpoint under way must finish, for `refill_changelogs`
            worker.stop.set()
        if not ended.done():
            ended.set_result(None) if error is None else ended.set_exception(error)

    async def project(stream: Any) -> None:
        async for event in stream.events():
            job: Job = event.message.value
            if job.done.is_set() or ended.done():
                continue
            job.taken = True
            try:
                committable = await asyncio.to_thread(worker.handle, job.fetch)
                await cast(FetchConsumer, app.consumer).finish(job, committable)
            except Exception as error:
                end(error)
                job.done.set()

    app.agent(app.topic(*worker.sources, acks=False, schema=_Undecoded()), name="project")(project)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, end)
    starting = asyncio.create_task(app.start())
    try:
        while not (await asyncio.wait([ended], timeout=1))[0]:
            try:
                await asyncio.to_thread(worker.watch.poll)
                if app.crash_reason or (starting.done() and starting.exception()):
                    raise Halt(f"the Faust worker failed: {app.crash_reason or starting.exception()!r}")
                heartbeat()
            except Exception as error:
                end(error)
        ended.result()
    finally:
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=20)


class _Undecoded(faust.Schema):  # type: ignore[type-arg]
    """A Faust schema that decodes nothing. The message's value is a `Job`, which the agent takes as it is."""

    def loads_value(self, *args: Any, **kwargs: Any) -> bytes:
        return b"job"


def _credentials(options: Mapping[str, str]) -> Any:
    """Faust's form of the librdkafka security options that every other client takes as they are."""
    protocol = options.get("security.protocol", "plaintext").upper()
    context = _ssl_context(options) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return context and faust.SSLCredentials(context)
    mechanism = options.get("sasl.mechanism", options.get("sasl.mechanisms", "GSSAPI")).upper()
    if mechanism not in _MECHANISMS:
        raise Halt(f"aer process supports the SASL mechanisms {', '.join(_MECHANISMS)}; sasl.mechanism is {mechanism}")
    username, password = options.get("sasl.username"), options.get("sasl.password")
    return faust.SASLCredentials(username=username, password=password, ssl_context=context, mechanism=mechanism)


def _ssl_context(options: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=options.get("ssl.ca.location"), cadata=options.get("ssl.ca.pem"))
    if certificate := options.get("ssl.certificate.location"):
        context.load_cert_chain(certificate, options.get("ssl.key.location"), options.get("ssl.key.password"))
    verify = options.get("enable.ssl.certificate.verification", "true").lower() != "false"
    if not verify or options.get("ssl.endpoint.identification.algorithm") == "none":
        context.check_hostname = False
    if not verify:
        context.verify_mode = ssl.CERT_NONE
    return context
