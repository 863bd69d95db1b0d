"""The programs of a release's manual still run, and every name that it shows still exists."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import openai
import pytest

import aer
from tests.commands import ROOT, rows, run_cli, sql
from tests.manual import aer_commands, examples, pages, reading, unknown_words
from tests.producers.integrations.conftest import offline  # noqa: F401
from tests.producers.integrations.scripted import LangChain, call
from tests.release import interface, topics
from tests.release.breaks import unlisted
from tests.services.model_server import ModelServer, calls

SECRET = "whsec_" + "pinned" * 8


@pytest.fixture
def manual(release, tmp_path_factory):
    return release.unpack("manual", tmp_path_factory.mktemp("manual"))


@pytest.fixture
def read(manual, store):
    with reading(manual) as read:
        yield read


def reference(manual, *names):
    return [manual / f"docs/reference/{name}.md" for name in names]


def run_python(page, **names):
    """Runs a page's Python as one program, and gives its variables."""
    exec("\n".join(examples("python", page)), names)
    aer.flush()
    return names


def df(host: str) -> str:
    """Shows disk use."""
    return "full"


def test_every_name_command_and_option_still_exists(release, manual):
    assert unlisted(release, set(release.answer("names")) - interface.names()) == []
    lines = [words for page in pages(manual) for words in aer_commands(page)]
    assert unlisted(release, (" ".join(["aer", *words]) for words in lines if any(unknown_words(words)))) == []


def test_every_variable_series_and_route_is_still_in_the_manual(release, manual):
    """These cannot be listed from the code, and today's manual has tests of its own."""

    def named(root):
        text = "\n".join(page.read_text() for page in pages(root))
        return set(re.findall(r"\bAER_[A-Z_]+|\baer_[a-z_]+|(?:GET|POST) /[\w/]+", text))

    assert unlisted(release, named(manual) - named(ROOT)) == []


def test_every_settings_file_is_accepted(release, manual, store, dead_address, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for module, page in (("my_rules", "rules"), ("my_privacy", "privacy")):
        Path(f"{module}.py").write_text(*examples("python", *reference(manual, page)))
    files = examples("toml", *pages(manual))
    for text in unlisted(release, files):
        Path("aer.toml").write_text(re.sub(r'(?m)^kafka = ".*"', f'kafka = "{dead_address}"', text))
        assert run_cli("sql", "SELECT 1").stderr == "", text
    assert len(files) > 6


def test_the_readme_runs(read):
    for model in ("model-a", "model-b"):
        aer.start_investigation(agent="rca", model=model, task="disk-full").close()
    read("README.md")
    assert sql("SELECT origin, model, summary FROM runs WHERE investigation_id = 'INC-7' ORDER BY 1") == [
        ("live", "m1", "Log volume filled"),
        ("replay", "m2", None),
    ]


def test_the_quickstart_and_the_pages_that_go_on_from_it_run(read):
    read("docs/quickstart.md", "docs/sql.md", "docs/alerts.md", "docs/reference/metrics.md", "docs/evaluation.md")
    assert sql("SELECT origin, count() FROM runs GROUP BY 1 ORDER BY 1") == [("live", 1), ("replay", 4)]
    assert sql("SELECT name, min(value) FROM assessments GROUP BY 1 ORDER BY 1") == [
        ("cites_evidence", 1),
        ("convergence", 1),
        ("correct", 1),
    ]
    assert "PASSED" in Path("gate.md").read_text().upper()


def test_the_sdk_page_runs_without_a_mistake(manual, store, monkeypatch):
    monkeypatch.setenv("AER_STRICT", "1")
    Path("test_page.py").write_text("\n\n".join(examples("python", manual / "docs/sdk.md")))
    only_aers_plugin = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "aer", "test_page.py"]
    done = subprocess.run(command, env=only_aers_plugin, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
    assert sql("SELECT investigation_id, run_count, step_count, tool_call_count FROM investigations ORDER BY 1") == [
        ("INC-7", 1, 2, 1),
        ("INC-8", 1, 1, 2),
        ("INC-9", 3, 1, 1),
    ]


def test_the_reference_pages_that_need_nothing_else_run(read, manual):
    run_python(*reference(manual, "profiles"))
    assert [sql(query) for query in examples("sql", *reference(manual, "profiles"))] == [
        [("T1059.001", 1), ("T1071", 1)],
        [(1, 59.9)],
    ]
    names = ("branches", "search", "policy", "ranking", "own-agent", "reports")  # after own-agent, it only replays
    read(*(f"docs/reference/{name}.md" for name in names))
    counts = "SELECT (SELECT count() FROM choices), (SELECT count() FROM preferences), count(replay_of) FROM runs"
    assert sql(counts) == [(2, 1, 1)]
    read("docs/reference/retention.md")
    assert sql("SELECT requested_by, run_count FROM erasures") == [("privacy", 2)]


def test_the_pages_on_frameworks_and_eliciting_run(manual, aer_events):
    agent = LangChain([[call("df", host="db1")], "The disk is full."], [df]).agent
    run_python(manual / "docs/integrations.md", agent=agent)
    assert [each.tool for step in aer_events.steps for each in step.tool_calls] == ["df"]
    aer.uninstrument()

    replies = iter([calls(("df", {"host": "db1", "intent": "Rule out a full disk"})), "The disk is full."])
    host = {"type": "object", "properties": {"host": {"type": "string"}}}
    given = {"definitions": [{"type": "function", "function": {"name": "df", "parameters": host}}], "model": "m1"}
    with ModelServer(lambda _: next(replies)) as model, openai.OpenAI(base_url=model.url) as client:
        messages = [{"role": "user", "content": "Why do writes fail?"}]
        run_python(*reference(manual, "eliciting"), aer=aer, client=client, messages=messages, df=df, ping=df, **given)
    assert "Rule out a full disk" in [step.intent for step in aer_events.steps]


def test_the_examples_that_those_pages_link_to_run(manual, aer_events):
    for name in ("langgraph_agent", "openai_agents_handoff", "pydantic_ai_agent", "openai_loop", "anthropic_loop"):
        runpy.run_path(manual / f"examples/{name}.py")
    assert {event.investigation_id for event in aer_events} == {f"INC-{number}" for number in range(21, 26)}
    assert [step.intent for step in aer_events.steps].count("Rule out a full disk") == 5


def test_the_queries_scorers_and_rules_answer_on_the_releases_home(release, manual, request, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    with release.opened("home"):
        request.getfixturevalue("store")
        answers = [sql(query) for query in examples("sql", manual / "docs/sql.md", *reference(manual, "cookbook"))]
        assert answers[0] == [("No loss", "The network is fine, so try the disk", 1)]
        assert len(answers) >= 16

        assert 0 < run_python(*reference(manual, "evaluators"))["tone"](aer.evaluation.Attempt("Why?", "Full.")) < 1
        for module, page in (("scorer", "scorers"), ("heuristic", "judges"), ("rule", "rules")):
            Path(f"pinned_{module}.py").write_text(*examples("python", *reference(manual, page)))
        run_cli("evaluator", "add", "brief", "pinned_heuristic:brief")
        scorers = ("--scorer", "pinned_scorer:cites_evidence", "--scorer", "evaluator:brief")
        run_cli("eval", "score", "--agent", "rca", *scorers)
        scored = "SELECT name, value FROM assessments WHERE name IN ('brief', 'cites_evidence') ORDER BY 1"
        assert sql(scored) == [("brief", 1), ("cites_evidence", 1)]

        with aer.start_investigation(agent="till") as run:
            run.log_step(tool_calls=[{"tool": "refund"}])
        aer.flush()
        tried = rows("alerts", "test", "--custom", "pinned_rule:refund_before_lookup")
        assert [row["fired"] for row in tried if row["rule"] == "refund_before_lookup"] == [1]


def test_the_requests_are_answered_and_a_webhook_passes_the_verifier(release, manual, services, monkeypatch, capsys):
    with release.opened("home") as pager:
        with Path("home/aer.toml").open("a") as route:
            route.write(f'secret = "{SECRET}"\n')
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("AER_READ_TOKEN", "reader")
        server = services.serve(AER_WRITE_TOKEN="reader")
        ((run_id,),) = sql("SELECT run_id FROM runs WHERE agent = 'rca'")

        def aimed_here(text):
            assert "7070" in text
            return re.sub(r"\br1\b", run_id, text).replace("7070", server.url.rpartition(":")[2])

        def answers(script, options=""):
            script = aimed_here(script).replace("curl", f"curl --fail -o answer -w '%{{http_code}} ' {options}")
            return subprocess.run(["sh", "-ec", script], capture_output=True, text=True).stdout.split()

        api, access, webhooks = reference(manual, "api", "access", "webhooks")
        assert answers(*examples("sh", api), "-u :reader") == ["200", "200", "200", "200", "202"]
        assert [answers(text) for text in examples("sh", access) if text.startswith("curl")] == [["200"] * 2, ["200"]]
        exec(aimed_here(*examples("python", access)), {})
        assert "traced" in capsys.readouterr().out

        page = pager.wait_for(1, timeout=90)[0]
        assert run_python(webhooks)["verify"](SECRET, page.headers, page.body)


def test_the_program_that_decodes_a_kafka_message_reads_the_releases_and_todays(release, manual, cluster):
    aer.start_investigation("INC-1", agent="rca").close()
    assert aer.flush(timeout=60)
    old = release.read("kafka", "kafka.json")["topics"]
    new = topics.read_topics(os.environ["AER_KAFKA"], os.environ["AER_TOPIC_PREFIX"])
    readings = [(manual, old), (ROOT, old), (ROOT, new)]
    if unlisted(release, ["docs/reference/formats.md"]):
        readings.append((manual, new))
    Path("schemas").symlink_to(ROOT / "schemas")
    for docs, written in readings:
        seqs = []
        for message in (message for partition in written[".events"]["partitions"] for message in partition):
            if message["key"] == "INC-1":
                Path("message.bin").write_bytes(message["value"].encode("latin-1"))
                seqs.append(run_python(*reference(docs, "formats"))["event"]["seq"])
        assert seqs[:2] == [0, 1]
