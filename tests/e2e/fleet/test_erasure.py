"""An erasure outlasts its own message in Kafka, and reaches every partition."""

from pathlib import Path

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from aer.producers.transport.publisher import Outgoing, Publisher
from aer.schemas.topics import ALERTS, EVENTS
from aer.stream_processors.hosts.changelog import changelog_topic
from aer.stream_processors.stages.traces import Traces
from tests.commands import drained, eventually, run_cli, sql, status
from tests.e2e.fleet.test_kafka_path import on_topic
from tests.producers.otlp.spans import looping_trace, post
from tests.sinks.lifecycle.homes import looping_run
from tests.sinks.webhooks.receiver import Receiver


def test_an_erased_investigation_raises_no_alert_and_a_later_store_gets_none_of_its_old_ones(
    cluster, services, monkeypatch
):
    server, worker = services.serve(), services.start("process")
    runs = (looping_run("ada-1", "ada", "private"), looping_run("bob-1", "bob"))
    Publisher(cluster).publish([Outgoing(EVENTS, one.key.encode(), one.message) for run in runs for one in run])
    eventually(lambda: sql("SELECT count() FROM alerts"), [(2,)])
    assert "Kafka's topics" in run_cli("erase", "ada").stderr

    for trace in range(1, 9):  # some of them in each partition
        post(server.url, looping_trace(trace, "private", conversation="ada"))
    eventually(lambda: status().get("discarded_runs"), 8, seconds=40)
    eventually(drained)
    assert len(list(on_topic(cluster, ALERTS))) == 2
    assert not any(b"private" in (each.value() or b"") for each in on_topic(cluster, changelog_topic(Traces)))

    server.stop(), worker.stop()
    admin = AdminClient(cluster.config())
    ends = [TopicPartition(cluster.name(EVENTS), number, OFFSET_END) for number in range(4)]
    for deleted in admin.delete_records(ends).values():  # as retention does, weeks before it takes the alerts
        deleted.result()
    monkeypatch.setenv("AER_HOME", str(Path("later").absolute()))
    with Receiver() as receiver:
        Path("aer.toml").write_text(f'[[routes]]\nurl = "{receiver.url}"\ncooldown = 0\n')
        services.serve()
        eventually(lambda: sql("SELECT run_id FROM alerts UNION ALL SELECT run_id FROM runs"), [("bob-1",)] * 2, 40)
        assert [b"bob-1" in each.body for each in receiver.wait_for(1, 60)] == [True]
    assert sql("SELECT count() FROM erasures") == [(1,)]
