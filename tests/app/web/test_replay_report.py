from aer.evaluation.variants import REPLAY_OF
from aer.runtime.sending import spool_events
from aer.schemas.events import Started
from tests.runs import make_run, step


def test_a_replays_report_is_served_and_another_run_has_none(serve, opened):
    started = Started(labels={REPLAY_OF: "source"})
    replay = make_run(step(1, "du"), run_id="again", origin="replay", started=started)
    spool_events(opened.settings, [*make_run(step(1, "df"), run_id="source"), *replay])
    assert "First divergence: step_001 (differs)." in serve().ask("GET", "/api/v1/replay?run=again").json()["findings"]
    refused = serve().ask("GET", "/api/v1/replay?run=source")
    assert (refused.status, "not a replay" in refused.json()["error"]) == (400, True)
    assert serve().ask("GET", "/replays/again").status == 200
