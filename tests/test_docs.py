"""The manual's examples run, and no link or command line is stale. docs/contributing.md says which are run."""

import ast
import re
import runpy
import shlex
import sys
from pathlib import Path

import click
import pytest

import aer
from aer.cli.main import cli
from aer.monitoring import load_monitoring
from aer.settings import load_settings
from tests.commands import ROOT, run_cli, sql
from tests.services.model_server import ModelServer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEVER_END = ("serve", "demo", "--follow")
NEED_FILES = ("import",)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(script):
    """Each line's words, as far as a pipe or a redirection."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        if re.match(r"\s*(aer|python) ", line):
            words = shlex.split(line, comments=True)
            yield words[: next((at for at, word in enumerate(words) if word in ("|", ">", "<", "&")), None)]


def follow(page):
    for language, text in blocks(page):
        if language == "python":
            named = re.match(r"# (\w+\.py)\n", text)
            Path(named[1] if named else "agent.py").write_text(text)
            if not named and "python agent.py" not in page.read_text():
                runpy.run_path("agent.py")
        for program, *arguments in commands(text) if language == "sh" else ():
            if program == "python":
                runpy.run_path(arguments[0], run_name="__main__")
                aer.flush()
            elif not {*NEVER_END, *NEED_FILES} & set(arguments):
                run_cli(*arguments)


@pytest.fixture
def reader(store, monkeypatch):
    """Follows pages in order, with a scripted model."""

    def read(*names):
        for name in names:
            follow(ROOT / name)

    monkeypatch.setenv("AER_STRICT", "1")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "rca", raising=False)
    with ModelServer(lambda _: "The disk is full."):
        yield read
    for module in ("rca", "checks"):
        sys.modules.pop(module, None)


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
    reader("docs/reference/retention.md")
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
    stale, checked = [], 0
    for page in PAGES:
        scripts = (text for language, text in blocks(page) if language == "sh")
        for program, *words in (command for script in scripts for command in commands(script)):
            if program == "aer":
                checked += 1
                stale += [(page.name, word) for word in _unknown(words)]
    assert stale == []
    assert checked > 100


def _unknown(words):
    command, context = cli, click.Context(cli)
    options = {"--help", *(name for option in cli.params for name in option.opts)}
    for word in words:
        if isinstance(command, click.Group) and (inner := command.get_command(context, word)):
            command = inner
            options |= {name for option in inner.params for name in (*option.opts, *option.secondary_opts)}
        elif re.fullmatch(r"--?[a-z][\w-]*", word) and word not in options:
            yield word
    if command is cli:
        yield " ".join(words)


def test_every_python_example_compiles():
    examples = [(page, text) for page in PAGES for language, text in blocks(page) if language == "python"]
    assert len([compile(text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for page, text in examples]) > 20


def test_every_settings_file_loads():
    files = [text for page in PAGES for language, text in blocks(page) if language == "toml"]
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
