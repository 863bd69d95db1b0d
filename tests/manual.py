"""Reading a manual and following its examples, whether it is today's or a pinned release's."""

import re
import runpy
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import click

import aer
from tests.commands import cli, run_cli
from tests.services.model_server import ModelServer

NEVER_END = ("serve", "demo", "--follow")
NEED_FILES = ("import",)


def pages(root):
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(language, *among):
    return [text for page in among for written_in, text in blocks(page) if written_in == language]


def commands(script):
    """Each line's words, as far as a pipe or a redirection."""
    for line in re.split(r"\n|&&", script.replace("\\\n", " ")):
        if re.match(r"\s*(aer|python) ", line):
            words = shlex.split(line, comments=True)
            yield words[: next((at for at, word in enumerate(words) if word in ("|", ">", "<", "&")), None)]


def aer_commands(page):
    """The arguments of each `aer` command line."""
    return [words for script in examples("sh", page) for program, *words in commands(script) if program == "aer"]


def unknown_words(words):
    """The options of a command line that aer does not have, or the whole line if it names no command."""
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


def follow(page):
    """Runs a page's Python and commands in order. An example that begins with a file's name is saved under it."""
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


@contextmanager
def reading(root, respond=lambda _: "The disk is full."):
    """Gives a function that follows the named pages under `root`, in strict mode and with a scripted model."""

    def read(*names):
        for name in names:
            follow(root / name)

    def forget_the_examples_modules():
        for name in re.findall(r"^# (\w+)\.py$", "".join(examples("python", *pages(root))), re.MULTILINE):
            sys.modules.pop(name, None)

    forget_the_examples_modules()
    with mock.patch.dict("os.environ", AER_STRICT="1"), mock.patch("sys.path", [*sys.path]), ModelServer(respond):
        yield read
    forget_the_examples_modules()
