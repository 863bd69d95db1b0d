import gzip
import os
import re
import subprocess
from contextlib import closing
from urllib.parse import urlencode

import pytest

from aer.analytics.reports import NAMES
from aer.config.settings import Settings
from aer.producers.spool.segments import unconfirmed
from aer.runtime.pipeline import OpenStore
from aer.runtime.sending import spool_events
from aer.schemas import events as e
from tests.commands import ROOT
from tests.runs import SECOND, T0, judge, make_run, one_of_each, step

ODD = "a/b c?'\\\n%"
STATIC = ROOT / "app" / "web" / "static"


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with closing(OpenStore(Settings(home=tmp_path_factory.mktemp("home")))) as opened:
        events = [each for each in one_of_each() if not isinstance(each.event.payload, e.Erase)]
        events += make_run(step(1, intent="x" * 5_000), run_id=ODD, investigation_id="odd", agent="odd", start=None)
        gappy = make_run(*map(step, (1, 2, 3)), e.Amended(step_id="step_002"), run_id="gappy", start=T0 - SECOND)
        events += [each for each in gappy if each.event.seq != 2]
        for name in ("q1", "q2", "q3"):
            events += make_run(run_id=name, investigation_id="queue", agent="queued", start=T0 + SECOND)
        spool_events(opened.settings, [*events, judge("q3", 0)])
        yield opened


@pytest.fixture
def get(serve):
    def ask(path, status=200, /, **parameters):
        answer = serve().ask("GET", f"/api/v1/{path}?{urlencode(parameters, doseq=True)}")
        assert answer.status == status, answer.data
        return answer.json()

    return ask


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, ["q1", "q2", "q3", "r1", "gappy", ODD]),
        ({"label:team": "storage", "tools": ["df", "du"]}, ["r1"]),
        ({"model": "", "agent": "rca"}, ["gappy"]),
        ({"outcome": "wrong"}, ["q3"]),
        ({"since": T0, "until": "2026-01-01T00:00:01"}, ["r1"]),
        ({"q": "full DISK"}, ["r1"]),
        ({"q": "odd"}, [ODD]),
        ({"run_ids": [ODD, "r1"], "order": "oldest"}, ["r1", ODD]),
    ],
)
def test_runs_are_filtered_and_searched(get, parameters, expected):
    found = get("runs", **parameters)
    assert ([run["run_id"] for run in found["runs"]], found["total"]) == (expected, len(expected))


def test_a_page_knows_the_total_even_past_the_end(get):
    assert [run["outcome"] for run in get("runs", limit=2, offset=2)["runs"]] == [0, 1]
    assert get("runs", offset=99) == {"total": 6, "runs": []}


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        *(("runs", *each) for each in [("limit", 201), ("offset", -1), ("modle", "m"), ("status", "done")]),
        *(("runs", *each) for each in [("since", "soon"), ("until", "9" * 30), ("confidence_from", "nan")]),
        ("fleet", "outcome", "maybe"),
        ("alerts", "severity", "loud"),
        ("runs/r1/steps", "whole", "true"),
        ("reports/overview", "by", "colour"),
    ],
)
def test_a_bad_parameter_is_named(get, path, name, value):
    assert name in get(path, 400, **{name: value})["error"]


def test_what_does_not_exist_is_not_found(get):
    for path in ("runs/none", "runs/none/steps", "runs/none/progress", "reports/none"):
        assert "'none'" in get(path, 404)["error"]
    assert "no step" in get("runs/r1/steps", 404, step="none")["error"]


def test_a_run_has_its_context_and_its_amended_steps(get):
    run = get("runs/r1")
    assert (run["started"]["authority"]["delegated_by"], run["run"]["outcome"]) == ("on-call", 1)
    assert [cited["inference"] for cited in run["cited"]] == ["No space"]
    entries = get("runs/r1/steps")["entries"]
    assert [entry["kind"] for entry in entries] == ["plan", "step", "artifact", "verdict", "closed"]
    [alone] = get("runs/r1/steps", step="step_001", limit=1)["entries"]
    assert (alone, alone["inference"], alone["tool_calls"][1]["error"]) == (entries[1], "No space", "denied")


def test_a_gap_and_an_amendment_without_its_step_are_shown(get):
    entries = get("runs/gappy/steps")["entries"]
    expected = [("step", 0), ("step", 1), ("amended", 0), ("closed", 0)]
    assert [(entry["kind"], entry["missing_before"]) for entry in entries] == expected
    assert get("runs/gappy/progress")["missing"] == 1


def test_long_text_is_clipped_until_asked_for(get):
    short, whole = (get("runs/-/steps", id=ODD, limit=1, whole=flag)["entries"][0] for flag in (False, True))
    assert (len(short["intent"]), short["clipped"], len(whole["intent"])) == (4_001, {"intent": 5_000}, 5_000)


def test_the_fleet_counts_runs_without_a_time_and_answers_for_none(get):
    fleet = get("fleet")
    assert (fleet["totals"]["runs"], fleet["totals"]["correct"]) == (6, 0.5)
    assert sum(period["runs"] for period in fleet["periods"]) == 5
    nothing = get("fleet", agent="none")
    assert (nothing["totals"]["runs"], nothing["totals"]["median_ms"], nothing["periods"]) == (0, None, [])


def test_reports_describe_their_options(get):
    assert tuple(report["name"] for report in get("reports")["reports"]) == NAMES


def test_a_judged_run_leaves_the_queue_while_its_assessment_is_still_on_its_way(serve, opened, dead_address):
    lagging = {"kafka": dead_address, "read_token": "reader", "write_token": "writer"}
    server = serve(**lagging)

    def queue(more=""):
        return server.ask("GET", f"/api/v1/review?agent=queued{more}", "reader").json()

    def assess(token="writer", **fields):
        body = {"run_id": "q1", "value": 0, "assessor": "me", **fields}
        return server.ask("POST", "/api/v1/assessments", token, json=body).status

    refused = [assess("reader"), assess(None), assess(value=2), assess(assessor=""), assess(run_id="none")]
    assert (refused, queue()) == ([403, 401, 400, 400, 404], {"total": 2, "run_ids": ["q1", "q2"]})
    assert assess(reason="It used password=hunter2hunter2") == 202
    assert queue() == {"total": 1, "run_ids": ["q2"]}
    assert [queue(f"&assessor={name}")["run_ids"] for name in ("me", "you")] == [["q2", "q3"], ["q1", "q2", "q3"]]
    assert opened.query("SELECT 1 FROM assessments WHERE assessor = 'me'").rows == []
    [spooled] = unconfirmed(opened.settings.model_copy(update=lagging).spool)
    assert (b"[redacted:" in spooled.value, b"hunter2" in spooled.value) == (True, False)


def test_the_apps_files_are_open_compressed_and_revalidated(serve):
    server = serve(read_token="reader")
    assert [server.ask("GET", path).status for path in ("/runs/r1", "/static/none.js", "/api/v1/runs")] == [
        200,
        404,
        401,
    ]
    first = server.ask("GET", "/static/main.js", headers={"Accept-Encoding": "gzip"}, decode_content=False)
    assert gzip.decompress(first.data) == (STATIC / "main.js").read_bytes()
    assert server.ask("GET", "/static/main.js", headers={"If-None-Match": first.headers["ETag"]}).status == 304


def test_no_script_parses_text_as_markup():
    parsing = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser")
    assert [path.name for path in STATIC.rglob("*.js") if parsing.search(path.read_text())] == []


def test_the_examples_in_the_manual_run(serve):
    manual = (ROOT / "docs/reference/api.md").read_text().replace("7070", str(serve().port))
    script = re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1].replace("curl", "curl --fail -w '\\n'")
    done = subprocess.run(["sh", "-ec", script], env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert [bool(re.search(r'r1|Rule out|"ece"|event_id', line)) for line in done.stdout.splitlines()] == [True] * 5
