"""The manual's examples run, and no link or command line is stale. docs/contributing.md says which are run."""

import ast
import re
from pathlib import Path

import pytest

import aer
from aer.config.monitoring import load_monitoring
from aer.config.settings import load_settings
from tests.commands import ROOT, sql
from tests.manual import aer_commands, blocks, examples, pages, reading, unknown_words

PAGES = pages(ROOT)


@pytest.fixture
def reader(store):
    with reading(ROOT) as read:
        yield read


def test_the_readme_runs(reader):
    for model in ("model-a", "model-b"):
        aer.start_investigation(agent="rca", model=model, task="disk-full").close()
    reader("README.md")
    assert sql("SELECT origin, model, summary FROM runs WHERE investigation_id = 'INC-7' ORDER BY 1") == [
        ("live", "m1", "Log volume filled"),
        ("replay", "m2", None),
    ]


def test_the_reference_pages_that_need_nothing_else_run(reader):
    names = ("search", "policy", "ranking", "own-agent", "reports")  # after own-agent, this process only replays
    reader(*(f"docs/reference/{name}.md" for name in names))
    counts = "SELECT (SELECT count() FROM choices), (SELECT count() FROM preferences), count(replay_of) FROM runs"
    assert sql(counts) == [(1, 1, 1)]
    reader("docs/reference/retention.md", "docs/reference/erasure.md")
    assert sql("SELECT requested_by, run_count FROM erasures") == [("privacy", 2)]


def test_the_quickstart_and_the_pages_that_go_on_from_it_run(reader):
    reader("docs/quickstart.md", "docs/sql.md", "docs/alerts.md", "docs/evaluation.md")
    assert sql("SELECT origin, count() FROM runs GROUP BY 1 ORDER BY 1") == [("live", 1), ("replay", 4)]
    assert sql("SELECT name, avg(value) FROM assessments GROUP BY 1 ORDER BY 1") == [
        ("cites_evidence", 1),
        ("convergence", 1),
        ("correct", 1),
    ]
    assert "PASSED" in Path("gate.md").read_text().upper()


def test_every_command_line_names_a_command_and_options_that_exist():
    lines = [(page.name, words) for page in PAGES for words in aer_commands(page)]
    assert [(name, word) for name, words in lines for word in unknown_words(words)] == []
    assert len(lines) > 100


def test_every_python_example_compiles():
    programs = [(page, text) for page in PAGES for language, text in blocks(page) if language == "python"]
    assert len([compile(text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for page, text in programs]) > 20


def test_every_settings_file_loads():
    files = examples("toml", *PAGES)
    for text in files:
        Path("aer.toml").write_text(text)
        assert load_monitoring(load_settings({})), text
    assert len(files) > 6


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor and path.exists() else []
            anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
            if not path.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, target, anchor))
    assert broken == []
