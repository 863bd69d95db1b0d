"""One idea has one flag, and is written in one way, in every command."""

import re
from collections import defaultdict

import click
import pytest

from aer.cli.main import cli
from aer.cli.options.help import CheckedCommand
from aer.cli.options.modes import MODES
from aer.cli.options.values import Age, Count, Dollars, Duration, Rate
from tests.commands import ROOT, run_cli

SHORT = {"--concurrency": "-j", "--follow": "-f", "--limit": "-n", "--out": "-o", "--quiet": "-q", "--yes": "-y"}
TYPES = {
    **dict.fromkeys(("--timeout", "--time-limit"), Duration),
    **dict.fromkeys(("--limit", "--concurrency", "--max-steps", "--max-runs", "--retries"), Count),
    "--max-age": Age,
    "--max-cost": Dollars,
}
FREE_TEXT = {"--reason", "--task"}
PRINT_NO_ROWS = {"demo", "serve", "process", "sink", "policy freeze", "dead-letters show", "dead-letters discard"}


def _walk(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield " ".join((*path, name)), command
        if isinstance(command, click.Group):
            yield from _walk(command, (*path, name))


COMMANDS = dict(_walk(cli))
OPTIONS = [
    (name, next(flag for flag in option.opts if flag.startswith("--")), option)
    for name, command in COMMANDS.items()
    for option in command.params
    if isinstance(option, click.Option)
]


def test_a_flag_has_the_same_short_form_and_type_everywhere():
    for name, flag, option in OPTIONS:
        assert next((short for short in option.opts if short[1] != "-"), None) == SHORT.get(flag), (name, flag)
        assert isinstance(option.type, TYPES.get(flag, object)), (name, flag)


def test_every_option_says_what_it_does_and_takes_and_its_default():
    for name, flag, option in OPTIONS:
        flags, text = option.get_help_record(click.Context(COMMANDS[name]))
        assert re.fullmatch(r"[A-Z0-9].*\.( \[[^]]+\])?(  \[required\])?", text), (name, flag)
        assert not re.search(r"INTEGER|FLOAT|DIRECTORY", flags), (name, flag)
        assert not flags.endswith(" TEXT") or flag in FREE_TEXT, (name, flag)
        assert not option.multiple or "Can be repeated." in text or "Columns" in option.heading, (name, flag)
        if not option.is_flag and isinstance(option.default, str | int | float):
            assert text.endswith(f"[{option.default}]"), (name, flag)


def test_whatever_prints_rows_has_formats_and_whatever_deletes_has_a_dry_run():
    having = defaultdict(set)
    for name, flag, _ in OPTIONS:
        having[flag].add(name)
    assert COMMANDS.keys() - having["--format"] == PRINT_NO_ROWS
    assert having["--dry-run"] >= {"erase", "gc", "dead-letters discard"}


def test_filters_come_last_under_their_own_heading():
    for name in {name for name, flag, _ in OPTIONS if flag == "--since"}:
        own, filters = run_cli(*name.split(), "--help").stdout.split("\nFilters:\n")
        assert "--format" in own, name
        assert "--since" in filters, name
        assert "\n\n" not in filters, name


def test_the_reference_names_every_command():
    page = (ROOT / "docs/reference/cli.md").read_text()
    for name in COMMANDS:
        first, *rest = name.split()
        row = "".join(line for line in page.splitlines() if f"`aer {first}" in line)
        assert all(re.search(rf"[` ]{word}[` ]", row) for word in (first, *rest)), name


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("serach disk", "Did you mean 'search'?"),
        ("report overveiw", "Did you mean 'overview'?"),
        ("ls --home elsewhere", "Put --home before the command."),
        ("alerts --agent rca test", "Put the options after `test`."),
    ],
)
def test_a_slip_is_told_how_to_mend_it(line, said):
    assert said in run_cli(*line.split(), status=2).stderr


def test_every_command_checks_its_usage_and_every_mode_names_real_options():
    assert [name for name, command in COMMANDS.items() if not isinstance(command, CheckedCommand)] == []
    for mode in MODES:
        options = [option for name in mode.commands for option in COMMANDS[name].params]
        assert set(mode.unused) <= {word for one in options for word in (one.opts[0], getattr(one, "heading", ""))}


def test_a_bad_value_names_its_flag_and_an_empty_listing_is_only_a_notice(store):
    for line, said in [
        ("report calibration --below 7", "'--below': it must be at most 1"),
        ("report overview --by colour", "'--by': runs cannot be grouped"),
        ("eval gate --baseline a --candidate b --alpha 0", "'--alpha': it must be above 0"),
    ]:
        assert f"Invalid value for {said}" in run_cli(*line.split(), status=2).stderr
    for line in ("pin", "policy ls", "evaluator pairs", "dead-letters redrive", "export"):
        done = run_cli(*line.split())
        assert (done.stdout, bool(done.stderr)) == ("", True), line
    assert run_cli("dead-letters", "--format", "json", "redrive").stdout == "[]\n"


@pytest.mark.parametrize(("given", "seconds"), [("90", 90), ("1.5m", 90), ("200ms", 0.2)])
def test_a_duration_is_seconds_or_has_a_unit(given, seconds):
    assert Duration().convert(given, None, None) == seconds


@pytest.mark.parametrize(
    ("kind", "given", "said"),
    [
        (Count(), "-1", "at least 0"),
        (Count(1, 256), "257", "at most 256"),
        (Count(), "1.5", "not a whole number"),
        (Duration(), "0", "above 0"),
        (Duration(), "inf", "at most 1,000,000 seconds"),
        (Duration(), "nan", "such as 90s"),
        (Rate(), "nan", "above 0"),
        (Dollars(), "-1", "such as 2.50"),
    ],
)
def test_a_value_out_of_range_is_refused_in_words(kind, given, said):
    with pytest.raises(click.BadParameter, match=said):
        kind.convert(given, None, None)
