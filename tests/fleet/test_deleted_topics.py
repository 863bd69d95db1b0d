"""Topics that are deleted and made again, whose offsets then start from 0."""

import aer
from tests.commands import drained, eventually, run_cli, sql, status

COUNTS = """
SELECT (SELECT count() FROM runs WHERE status = 'completed' AND missing_events = 0), (SELECT count() FROM steps),
    (SELECT sum(runs) FROM metrics WHERE window_size = '1d')
"""


def record(runs):
    for _ in range(runs):
        with aer.start_investigation(agent="rca") as run:
            run.log_step()
    assert aer.flush(25)  # a client that is left to notice by itself takes 30 seconds or more


def test_metrics_count_every_run_after_topics_are_made_again_under_a_stopped_worker(admin, services):
    services.serve()
    total = 0
    for runs, then_recreated in [(60, ["run-news"]), (30, ["windows-changelog", "contributions"]), (10, [])]:
        worker = services.start("process")
        record(runs)
        total += runs
        eventually(lambda: sql(COUNTS), [(total,) * 3])
        if then_recreated:
            eventually(drained)
            worker.stop()
            assert not status().get("missed_messages")
            admin.recreate(*then_recreated)


def test_running_services_resume_and_lose_nothing_that_is_sent_after_a_topic_is_back(admin, services):
    serve, worker = services.serve(), services.start("process")
    still_open = aer.start_investigation(agent="rca")
    record(8)
    eventually(lambda: sql(COUNTS), [(8, 8, 8)])
    eventually(drained)

    admin.delete("events")
    record(8)  # the agent's shipper makes the topic again
    eventually(lambda: sql(COUNTS), [(16, 16, 16)])
    eventually(drained)

    admin.recreate("events", "run-news", "runs", "assembly-changelog", "windows-changelog")
    still_open.log_step()
    still_open.close()
    record(43)  # the new topics are soon longer than the old
    eventually(lambda: sql(COUNTS), [(60, 60, 60)])
    eventually(drained)
    assert status()["missed_messages"] == 0
    run_cli("status")
    for service in (serve, worker):
        service.stop()
