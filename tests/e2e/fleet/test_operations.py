"""Erasing, redriving and rebuilding through a real broker."""

from aer.producers.transport.publisher import Outgoing, Publisher
from aer.schemas.topics import EVENTS, SCHEMAS
from aer.stream_processors.hosts.changelog import changelog_topic
from aer.stream_processors.stages.assembly import Assembly
from aer.stream_processors.stages.outcomes import Outcomes
from tests.commands import drained, eventually, rows, run_cli, sql
from tests.e2e.fleet.test_kafka_path import on_topic
from tests.metrics_from_events import assert_metrics_equal_sql_over_the_events
from tests.runs import judge
from tests.schemas.test_formats import from_newer_producer
from tests.sinks.lifecycle.homes import looping_run


def test_erase_redrive_and_rebuild_reach_the_workers_and_the_sink(cluster, services):
    publisher = Publisher(cluster)

    def publish(*runs):
        publisher.publish([Outgoing(EVENTS, event.key.encode(), message) for run in runs for event, message in run])

    def standing_states():
        return {m.key(): m.value() for stage in (Assembly, Outcomes) for m in on_topic(cluster, changelog_topic(stage))}

    services.serve()
    worker = services.start("process")
    doomed = [looping_run("ada-1", "ada", "private"), looping_run("ada-2", "ada", "private", closed=None)]
    unfinished = [looping_run(f"open-{n}", f"case-{n}", agent=f"agent-{n}") for n in range(8)]
    newer = looping_run("newer", "newer")
    schema, message = from_newer_producer(newer[1].message, None)
    newer[1] = (newer[1].event, message)
    publish(*doomed, newer, *(run[:3] for run in unfinished), looping_run("done", "done"))
    eventually(drained)
    assert any(b"private" in value for value in standing_states().values() if value)

    assert run_cli("dead-letters", "redrive", status=1)
    publisher.publish([Outgoing(SCHEMAS, schema.fingerprint.hex().encode(), schema.text.encode(), partition=0)])
    assert [row["result"] for row in rows("dead-letters", "redrive")] == ["redriven"]
    run_cli("erase", "ada")
    publish(*doomed)
    eventually(drained)
    assert sql("SELECT step_count, missing_events FROM runs WHERE run_id = 'newer'") == [(3, 0)]
    assert not any(b"ada" in key + value or b"private" in value for key, value in standing_states().items() if value)

    def watch():
        run_cli("evaluator", "watch", "tests.evaluation.evaluators.test_live_scoring:verdicts", "--sample=1", "--once")
        eventually(drained)
        return sql("SELECT sum(scored_runs), min(mean_score) FROM quality WHERE window_size = '1d'")

    assert watch() == [(2, 1)]
    assert "stop every `aer process`" in run_cli("rebuild", status=1).stderr
    worker.stop()
    publish(*(run[3:4] for run in unfinished))  # the third call of each loop, while no worker runs
    eventually(lambda: sql("SELECT count() FROM steps WHERE run_id LIKE 'open%'"), [(24,)])
    publisher.publish([Outgoing(changelog_topic(Assembly), b"open-0", b"\x09damaged", partition=0)])
    run_cli("rebuild")
    services.start("process")
    publish(*(run[4:] for run in unfinished), [judge("done", 0, assessor="second")], *doomed)
    eventually(drained)
    assert sql("SELECT DISTINCT status, step_count, missing_events FROM runs") == [("completed", 3, 0)]
    assert sql("SELECT count(), countIf(silent), countIf(run_id LIKE 'ada%') FROM alerts") == [(10, 0, 0)]
    assert sql("SELECT count() FROM events WHERE run_id LIKE 'ada%'") == [(0,)]
    assert watch() == [(10, 1)]
    assert_metrics_equal_sql_over_the_events()
