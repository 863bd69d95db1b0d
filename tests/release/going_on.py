"""Recording with today's code into what a release began, with the same outcome embedded and through Kafka."""

from pathlib import Path

import aer
from tests.commands import eventually, sql
from tests.release import questions
from tests.release.pinned import verify


def go_on_recording(server, pager):
    """The release left an alert undelivered, and a run and a trace each one call short of a loop."""
    questions.finish_the_trace(server)
    with aer.start_investigation(agent="auditor", parent=Path("handoff.txt").read_text()) as child:
        child.log_step("Audit the second half")
    with aer.start_investigation("INC-9", agent="shop", model="m1") as run:
        run.log_step("Find the order")
    ((looped,),) = sql("SELECT run_id FROM runs WHERE investigation_id = 'INC-3'")
    aer.assess(looped, "correct", 0, assessor="on-call")
    assert aer.flush(timeout=60)

    eventually(lambda: paged(pager), [("tool_loop", "INC-3"), ("tool_loop", "INC-5"), ("tool_loop", "TRACE-2")])
    ended = "investigation_id IN ('INC-5', 'INC-6', 'TRACE-2')"
    eventually(
        lambda: sql(f"SELECT agent, status, step_count, tool_call_count FROM runs WHERE {ended} ORDER BY agent"),
        [
            ("auditor", "completed", 1, 0),
            ("lead", "completed", 2, 1),
            ("refunds", "completed", 3, 3),
            ("traced", "completed", 3, 3),
        ],
    )
    assert sql("SELECT authority_chain.principal FROM contexts WHERE agent = 'auditor'") == [(["cfo", "lead"],)]
    totals = "runs, failed_runs, steps, assessed_runs, outcome_rate"
    day = f"SELECT {totals} FROM metrics WHERE agent = 'shop' AND window_size = '1d'"
    eventually(lambda: sql(day), [(2, 1, 4, 1, 0)])
    verify()


def paged(pager):
    alerts = [alert for request in pager.requests for alert in request.json["data"]["alerts"]]
    return sorted((alert["rule"], alert["investigation_id"]) for alert in alerts)
