"""Assessments given an investigation's id, and withdrawals, through a real broker."""

import aer
from tests.app.cli.test_assess_by_investigation import STANDING, assess_in_every_way, run_of
from tests.commands import drained, eventually, sql
from tests.metrics_from_events import assert_metrics_equal_sql_over_the_events
from tests.producers.otlp.spans import post, wire_span

ASSESSED = "SELECT sum(assessed_runs) FROM metrics WHERE window_size = '1d'"


def test_streamed_metrics_follow_the_views_whichever_id_was_given(cluster, services):
    server = services.serve()
    services.start("process")
    root = wire_span(1, 1, None, 0, 1, **{"operation.name": "invoke_agent", "conversation.id": "chat-7"})
    post(server.url, [root])
    aer.assess("chat-7", "correct", 1, "ann")
    expected = [*assess_in_every_way(), (root["traceId"], 1, "ann")]
    aer.assess(run_of("regretted"), "correct", 0, "ann")
    aer.withdraw_assessment("regretted", "correct", "ann")
    assert aer.flush(60)
    eventually(lambda: sql(STANDING), sorted(expected))
    eventually(lambda: drained() and sql(ASSESSED), [(4,)])
    assert_metrics_equal_sql_over_the_events()
