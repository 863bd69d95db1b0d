"""`aer eval ls`, `leaderboard` and `gate`."""

import sys
from contextlib import redirect_stdout
from dataclasses import astuple, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aer.analytics.queries.runs import RunFilter
from aer.cli.analyse.reporting import print_report
from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, filter_options, format_option, settings, sql_option
from aer.cli.options.values import Count
from aer.cli.output import TABLE_LIMIT, print_json, print_listing, print_rows
from aer.producers.wording import counted, printable
from aer.sinks.clickhouse.results import Result

if TYPE_CHECKING:
    from aer.analytics.reports.parts.report import Report
    from aer.evaluation.gate.decision import Gate

_CASES_PRINTED = 10
_LABEL_WIDTH = 18

_by_option = click.option(
    "--by",
    metavar="GROUP",
    help="What a variant is: model, version, prompt, agent or label:NAME. [an evaluation's own variants; else model]",
)
_assessor_option = click.option(
    "--assessor", multiple=True, metavar="NAME", help="Count only this assessor's scores. Can be repeated. [its own]"
)
_all_assessors_option = click.option("--all-assessors", is_flag=True, help="Count everyone's, such as Review's marks.")
_report_file = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(cls=Sectioned)
@format_option
def ls(form: str) -> None:
    """List the experiments: evaluations, and sets of pinned runs."""
    from aer.evaluation.experiments.results import experiments

    with connect() as store:
        found = experiments(store)
    advice = "No experiments yet. `aer eval run` makes one, and `aer eval leaderboard` ranks stored runs as they are."
    print_listing(found, form, advice)


@click.command(cls=Sectioned)
@click.argument("experiment", required=False)
@_by_option
@_assessor_option
@_all_assessors_option
@click.option("--sort", metavar="COLUMN", help="Order by this column, highest first. [the first score]")
@click.option("--ascending", is_flag=True, help="Lowest first.")
@click.option("--variant", metavar="NAME", help="List this variant's runs, with each one's case and scores.")
@click.option("--only", metavar="COLUMN", help="With --variant: only the runs behind this cell, such as errors.")
@filter_options
@sql_option
@format_option
def leaderboard(experiment: str | None, chosen: RunFilter, sql: bool, form: str, **options: Any) -> None:
    """Rank an experiment's variants by their scores.

    EXPERIMENT is an evaluation or a pinned set. Without it, the stored runs that pass the filters are ranked, with
    each task as a case.
    """
    from aer.evaluation.experiments import leaderboard as board

    with connect() as store:
        report = board.leaderboard(store, experiment, chosen, options)
    print_board(report, form, sql=sql)


def print_board(report: "Report", form: str, *, sql: bool = False) -> None:
    """Prints a leaderboard. Scripts get each variant's whole name."""
    from aer.evaluation.experiments.leaderboard import SHORT

    if form == "table":
        (table,) = report.tables
        table.rows = [{**row, "variant": row.get(SHORT)} for row in table.rows]
    print_report(report, form, sql=sql)


@click.command(cls=Sectioned)
@click.argument("experiment", required=False)
@click.option("--baseline", required=True, metavar="VARIANT", help="What is released now; source is the recorded runs.")
@click.option("--candidate", required=True, metavar="VARIANT", help="What would replace it.")
@click.option("--baseline-experiment", metavar="NAME", help="The baseline's experiment, if it is another.")
@_by_option
@_assessor_option
@_all_assessors_option
@click.option("--score", multiple=True, metavar="NAME", help="A score to test. Can be repeated. [all the baseline's]")
@click.option("--tolerance", type=float, metavar="AMOUNT", help="The fall in a mean to accept; 0.05 is 5 points. [0]")
@click.option(
    "--alpha", type=float, metavar="SHARE", help="How often an unchanged agent may fail, over all scores. [0.05]"
)
@click.option("--strict", is_flag=True, help="Fail on the observed mean, with no test. For deterministic suites.")
@click.option("--critical", multiple=True, metavar="CASE", help="A case that must not fall at all. Can be repeated.")
@click.option(
    "--allow",
    multiple=True,
    type=click.Choice(["errors", "missing", "unscored", "unpaired", "few"]),
    help="Pass in spite of this. Can be repeated.",
)
@click.option("--explain", type=Count(), help="How many fallen cases to diagnose. [200; prints 10]")
@click.option("--junit", type=_report_file, help="Write JUnit XML here.")
@click.option("--markdown", type=_report_file, help="Write Markdown here.")
@filter_options
@format_option
def gate(
    experiment: str | None, chosen: RunFilter, junit: Path | None, markdown: Path | None, form: str, **options: Any
) -> None:
    """Exit 1 if the candidate is worse than the baseline on the same cases, and show why.

    It also fails if a critical case falls, or if the candidate has errors or missing or unscored cases.
    """
    from aer.config.monitoring import load_rules
    from aer.evaluation.gate.decision import gate as run_gate
    from aer.evaluation.gate.junit import junit as as_junit
    from aer.evaluation.gate.markdown import markdown as as_markdown

    rules = load_rules(settings())
    with connect() as store:
        result = run_gate(store, experiment, chosen, options, rules)
    try:  # first, since a reader such as `head` may stop the printing
        if junit:
            _write(junit, as_junit(result), "--junit")
        if markdown:
            _write(markdown, as_markdown(result).encode(), "--markdown")
    finally:
        if form == "json":
            print_json(result.as_json())
        elif form == "csv":
            _print_scores(result)
        else:
            _print_gate(result, _CASES_PRINTED if options["explain"] is None else options["explain"])
    sys.exit(0 if result.passed else 1)


def _write(path: Path, content: bytes, option: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:  # exit status 1 would say that the candidate is worse
        raise click.BadParameter(f"{path} cannot be written: {error.strerror}", param_hint=option) from None


def _print_scores(result: "Gate") -> None:
    from aer.evaluation.gate.regression import ScoreCheck

    names = [field.name for field in fields(ScoreCheck)]
    print_rows(Result([*names, "gate_passed"], [[*astuple(check), result.passed] for check in result.scores]), "csv")
    with redirect_stdout(sys.stderr):
        _print_verdict(result)


def _print_gate(result: "Gate", most: int) -> None:
    """Prints the gate's cases and scores. The verdict comes last, where the end of a CI log shows it."""
    from aer.evaluation.gate import wording

    cases = wording.notable(result)
    shown: dict[str, str] = {}
    for number, case in enumerate(cases[: most + TABLE_LIMIT]):
        click.echo(f"{click.style(_one_line(case.name), bold=True)}  {_one_line(wording.summary(case))}")
        if number < most:
            for label, text, is_diff in wording.explanation(case, shown):
                lines = printable(text).split("\n") if is_diff else [_one_line(text)]
                print(f"  {label:{_LABEL_WIDTH}}" + f"\n  {'':{_LABEL_WIDTH}}".join(lines))
            print()
    if len(cases) > most:
        print(f"In all, {counted(len(cases), 'case')} fell or could not be checked. --explain N shows more of them.\n")
    if result.scores:
        print_rows(wording.score_table(result).result(), "table")
    click.secho(wording.method(result), dim=True)
    _print_verdict(result)


def _print_verdict(result: "Gate") -> None:
    from aer.evaluation.gate import wording

    for warning in result.warnings:
        click.secho(f"Warning: {_one_line(warning)}", fg="yellow")
    verdict, colour = ("PASSED", "green") if result.passed else ("FAILED", "red")
    click.secho(f"\n{verdict}: {_one_line(wording.headline(result))}", fg=colour, bold=True)
    for failure in result.failures:
        print(f"  {_one_line(failure.message)}")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
