import gzip
import json
import tarfile

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from aer.producers.chain import Chain, RunHeader, standalone
from aer.producers.importers import ImportOptions, read_runs
from aer.schemas.codec import encode
from aer.schemas.events import Amended, Artifact, Assessment, Closed, Pin, Plan, Preference, Started, Step, Verdict
from aer.schemas.fields import to_iso
from aer.schemas.parts import ContextSnapshot, NestedSpan, Tokens, ToolCall, ToolResult
from aer.sinks.exports.record_folders import folder_name, write_record_folder
from tests.producers.importers.samples import lines, messages_of, only_run, payloads, read, write

AWKWARD = ["\u2028\x85\r\n\x00\ufeff", '{"a":[1,2.0,null]}', '{"a": 1}', "[NaN]", '["\\ud800"]', '{"a":1,"a":2}', "[]"]
TEXT = st.text(max_size=8) | st.sampled_from([*AWKWARD, "null", "[1e400]", f"[{2**70}]", "[" * 300 + "]" * 300])
MAYBE = st.none() | TEXT
NAME = st.text(min_size=1, max_size=8)
TIME = st.none() | st.integers(0, 5 * 10**15)
AMOUNT = st.none() | st.floats(0, 1e15)
SPANS = st.lists(st.builds(NestedSpan, span_id=NAME, name=TEXT, started_at=TIME, input=MAYBE), max_size=1)
CALLS = st.lists(st.builds(ToolCall, tool=NAME, input=MAYBE, output=MAYBE, duration_ms=AMOUNT), max_size=2)
RESULTS = st.lists(st.builds(ToolResult, position=st.just(1), output=MAYBE), max_size=1)
STARTED = st.builds(
    Started,
    labels=st.dictionaries(TEXT | st.just("input"), TEXT, max_size=2),
    context_snapshot=st.none() | st.builds(ContextSnapshot, system_context=MAYBE),
    tool_definitions=MAYBE,
    attributes=MAYBE,
)
BODY = st.one_of(
    st.builds(Plan, plan_version=st.integers(0, 3), rationale=MAYBE, steps_intended=st.lists(TEXT, max_size=2)),
    st.builds(Step, step_id=NAME, sequence=st.integers(0, 3), intent=MAYBE, tool_calls=CALLS, spans=SPANS, cost=AMOUNT),
    st.builds(Verdict, category=MAYBE, summary=MAYBE, confidence=st.none() | st.floats(0, 1)),
    st.builds(Amended, step_id=NAME, results=RESULTS, spans=SPANS),
    st.builds(Artifact, artifact_id=NAME, content=MAYBE),
    st.builds(Closed, status=st.just("failed"), last_seq=st.integers(0, 9), error=MAYBE, duration_ms=AMOUNT),
)
ABOUT = st.one_of(
    st.builds(Assessment, name=NAME, assessor=NAME, value=st.floats(allow_nan=False, allow_infinity=False)),
    st.builds(Pin, name=NAME, pinned=st.booleans()),
    st.builds(Preference, artifact_a=NAME, artifact_b=NAME, assessor=NAME, winner=st.just("tie")),
)


@st.composite
def stored_runs(draw):
    """A run with any of its events lost, and a header that may change part-way."""
    run_id = draw(NAME)
    headers = st.builds(
        RunHeader, NAME, st.just(run_id), NAME, model=st.none() | NAME, run_started_at=TIME, origin=NAME
    )
    chain, events = Chain(draw(headers)), []
    for payload in [draw(STARTED), *draw(st.lists(BODY, max_size=7))]:
        events.append(chain.append(payload, draw(TIME)).event)
        if draw(st.integers(0, 9)) == 9:
            chain.header = draw(headers)
    events = [event for event in events if draw(st.integers(0, 4)) < 4] or events
    about = [standalone(payload, run_id=run_id, time=draw(TIME)).event for payload in draw(st.lists(ABOUT, max_size=2))]
    return events + list({event.event_id: event for event in about}.values())


def as_imported(events):
    return [encode(event.model_copy(update={"backfill": True})) for event in events]


@seed(1)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(stored_runs())
def test_export_then_import_gives_the_same_bytes(tmp_path_factory, events):
    folder = tmp_path_factory.getbasetemp() / "exported"
    write_record_folder(events, folder, status="running")
    run = only_run(folder)
    assert (run.verbatim, run.run_id) == (True, events[0].run_id)
    assert messages_of([run]) == as_imported(events)


@pytest.fixture
def events():
    chain = Chain(RunHeader("INC-7", "r1", "rca", model="m1", run_started_at=0))
    df = ToolCall(tool="df", input='{"host":"db1"}', output="/var 100%")
    body = [
        Started(task="disk-full"),
        Plan(plan_version=1),
        Step(step_id="step_001", sequence=1, intent="Rule out a full disk", tool_calls=[df], cost=0.25),
        Step(step_id="step_002", sequence=2, intent="Confirm", tokens=Tokens(input=3, output=4)),
        Verdict(category="Storage > Disk", summary="Log volume filled"),
        Closed(status="completed", last_seq=5, duration_ms=40),
    ]
    chained = [chain.append(payload, 1_000_000 * n).event for n, payload in enumerate(body)]
    return [*chained, standalone(Pin(name="golden"), run_id="r1", time=9).event]


@pytest.fixture
def folder(tmp_path, events):
    write_record_folder(events, tmp_path / "r1", status="completed")
    return tmp_path / "r1"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_files_use_the_documented_names(folder):
    envelope, verdict, metadata = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("envelope", "verdict", "metadata")
    )
    step = json.loads((folder / "steps.jsonl").read_text().splitlines()[0])
    assert envelope["agent"] == {"name": "rca", "agent_version": None, "model": "m1", "prompt_version": None}
    assert (verdict["root_cause_category"], verdict["root_cause_summary"]) == ("Storage > Disk", "Log volume filled")
    assert (metadata["duration_ms"], metadata["cost"], metadata["pins"]) == (40, 0.25, ["golden"])
    assert (step["tool_calls"][0]["input"], step["event"]["time"]) == ({"host": "db1"}, "1970-01-01T00:00:02.000000Z")
    assert list(step["event"]) == ["seq", "time", "prev_hash", "hash"]


def test_folders_are_read_from_an_archive_in_any_order(tmp_path, folder, events):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
        for path in sorted(folder.iterdir(), reverse=True):
            tar.add(path, f"one/{path.name}")
            tar.add(path, f"two/{path.name}")
    runs, problems, _ = read(tmp_path / "a.tgz")
    assert (messages_of(runs), problems) == (as_imported(events) * 2, [])


def test_an_exported_run_is_refused_with_an_option_that_could_not_apply(folder):
    runs, (problem,), _ = read(folder, model="other")
    assert runs == []
    assert "--model cannot change" in problem


def test_an_edited_record_is_refused_and_the_advice_imports_it_as_a_new_run(folder):
    edit(folder / "steps.jsonl", "Confirm", "Cover up")
    runs, (problem,), _ = read(folder)
    assert runs == []
    assert "steps.jsonl, line 2: the step does not match its hash" in problem
    assert 'delete the "aer_format" line' in problem
    edit(folder / "envelope.json", '  "aer_format": 1,\n', "")
    run = only_run(folder)
    assert (run.verbatim, run.events[0].event.investigation_id, len(run.events)) == (False, "INC-7", 7)
    assert run.run_id != "r1"
    assert [step.intent for step in payloads(run, Step)] == ["Rule out a full disk", "Cover up"]


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("steps.jsonl", lambda text: text.splitlines()[0], "holds 6 events, but 7 were exported"),
        ("steps.jsonl", lambda text: text + text, "repeats an earlier record"),
        ("steps.jsonl", lambda text: text[:-30], "cut short"),
        ("steps.jsonl", lambda text: text.replace('"intent"', '"mood"'), "written by a newer aer"),
        ("envelope.json", lambda text: text.replace("m1", "m2"), "does not match its hash"),
        ("envelope.json", lambda text: text[:-30], "cut short"),
        ("envelope.json", lambda text: text.replace('"aer_format": 1', '"aer_format": 2'), "upgrade aer"),
    ],
)
def test_a_damaged_export_is_not_imported(folder, name, change, reason):
    write(folder / name, change((folder / name).read_text()))
    runs, (problem,), _ = read(folder)
    assert runs == []
    assert reason in problem


def test_a_folder_from_another_tool_becomes_a_new_run(tmp_path):
    envelope = {"investigation_id": "INC-9", "agent": {"model": "m1"}, "team": "db", "created_at": "2025-01-31T09:30Z"}
    steps = [{"step_id": f"s{n}", "intent": "Look", "tool_calls": [{"tool": "df", "input": {"n": n}}]} for n in (1, 2)]
    write(tmp_path / "envelope.json", envelope)
    write(tmp_path / "plans.jsonl", lines([{"plan_version": 1}, {"plan_version": 2, "revision_trigger": "s1"}]))
    write(tmp_path / "steps.jsonl", lines(steps))
    write(tmp_path / "verdict.json", {"root_cause_summary": "Full", "confidence": 95})
    write(tmp_path / "metadata.json", {"duration_ms": 40, "cost_usd": 0.5, "pinned": True})
    (run,), problems, (notice,) = read(tmp_path)
    assert problems == []
    assert "confidence" in notice
    kinds = [event.payload.kind for event, _ in run.events]
    assert kinds == ["started", "plan", "step", "plan", "step", "verdict", "closed", "pin"]
    event = run.events[0].event
    assert (event.investigation_id, event.agent, event.model) == ("INC-9", "record-folder", "m1")
    assert (to_iso(event.time), event.payload.attributes) == ("2025-01-31T09:30:00.000000Z", '{"team":"db"}')
    step, (verdict,), (closed,) = payloads(run, Step)[0], payloads(run, Verdict), payloads(run, Closed)
    assert (step.reasoning_source, step.tool_calls[0].input) == ("reported", '{"n":1}')
    assert (verdict.summary, verdict.confidence, closed.duration_ms, closed.cost) == ("Full", None, 40, 0.5)


def test_steps_alone_are_enough(tmp_path):
    run = only_run(write(tmp_path / "steps.jsonl", lines([{"intent": "Look"}])), agent="rca")
    assert ([step.step_id for step in payloads(run, Step)], run.events[0].event.agent) == (["step_001"], "rca")


def test_folder_names_are_safe_and_distinct():
    ids = [
        "r1",
        "R1",
        "..",
        ".",
        "../r1",
        "/r1",
        "a/b",
        "a_b",
        "a\\b",
        "nul",
        "r1\n",
        "\x00",
        "é" * 999,
        "-rf",
        "\ud800",
    ]
    names = [folder_name(run_id) for run_id in [*ids, *map(folder_name, ids[1:3])]]
    assert names[0] == "r1"
    assert len({name.lower() for name in names}) == len(names)
    assert all(name[0].isalnum() and len(name) <= 100 and not set(name) & set("./\\\n\x00") for name in names)


def test_a_folder_of_endless_tiny_records_is_refused_early(tmp_path):
    (tmp_path / "steps.jsonl.gz").write_bytes(gzip.compress(b'{"a":1}\n' * 2_000_000, 1))
    (problem,) = read_runs([tmp_path], ImportOptions())
    assert "over the limit" in problem.reason
