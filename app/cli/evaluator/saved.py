"""`aer evaluator ls` and `aer evaluator score`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aer.cli.options.help import Sectioned
from aer.cli.options.models import model_options
from aer.cli.options.shared import format_option, settings
from aer.cli.options.usage import refuse
from aer.cli.options.values import piped_text
from aer.cli.output import notice, print_listing, print_rows
from aer.producers.values import describe
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Result

if TYPE_CHECKING:
    from aer.evaluation.evaluators.saved import Evaluator, Saved
    from aer.evaluation.models.chat import Ask
    from aer.evaluation.models.client import Client

_MEASURES = ("accuracy", "accuracy_low", "accuracy_high", "baseline", "pairs")
encoder_option = click.option("--encoder", metavar="FOLDER", help="Where its encoder is now, if it has moved.")


@click.command(cls=Sectioned)
@format_option
def ls(form: str) -> None:
    """List every version of the saved evaluators, with its accuracy on held-out pairs when it was made."""
    from aer.evaluation.evaluators import saved

    rows = []
    for path in saved.paths(settings().home):
        try:
            one = saved.read(path)
        except BadInput as error:
            notice(f"Warning: {error}")
            continue
        figures = {name: one.measured.get(name) for name in _MEASURES}
        figures = {name: value if isinstance(value, int | float) else None for name, value in figures.items()}
        if form == "table":
            figures = {name: share(figures, name) for name in ("accuracy", "baseline")} | {"pairs": figures["pairs"]}
        about = {"name": path.parent.name, "version": int(path.stem), "kind": one.kind}
        rows.append({**about, **figures, "uses": _uses(one), "saved_at": one.saved_at})
    names = list(rows[0]) if rows else ["name", "version", "kind", *_MEASURES, "uses", "saved_at"]
    advice = "No evaluator is saved. Make one with `aer evaluator train`."
    print_listing(Result(names, [list(row.values()) for row in rows]), form, advice, optional=("uses", "saved_at"))


@click.command(cls=Sectioned)
@click.argument("reference", metavar="NAME[@VERSION]")
@click.argument("outputs", metavar="OUTPUT...", nargs=-1, required=True)
@click.option("--task", required=True, metavar="TEXT", help="What the outputs answer.")
@encoder_option
@model_options
@format_option
def score(
    reference: str, outputs: tuple[str, ...], task: str, encoder: str | None, client: "Client", form: str
) -> None:
    """Score each OUTPUT, which is a text, or - for standard input.

    For stored runs, use `aer eval score --scorer evaluator:NAME`.
    """
    from aer.evaluation.scoring import Attempt, scores_of

    evaluator = opened(reference, client, encoder)
    piped = piped_text() if "-" in outputs else ""
    rows: list[list[Any]] = []
    with scoring(evaluator):
        for output in outputs:
            scores = scores_of(evaluator, Attempt(task, piped if output == "-" else output))
            rows += [[name, one.value, one.reason, output] for name, one in scores.items()] or [
                [evaluator.name, None, "It does not apply.", output]
            ]
    print_rows(Result(["name", "score", "reason", "output"], rows), form)


def opened(reference: str | Path, ask: "Ask", encoder: str | None) -> "Evaluator":
    from aer.evaluation.evaluators.saved import load_evaluator

    with redirect_stdout(sys.stderr):
        evaluator = load_evaluator(reference, home=settings().home, ask=ask, encoder=encoder)
    if evaluator.kind != "learned":
        refuse(click.get_current_context(), ["--encoder"], f"on a {evaluator.kind}, which has no encoder")
    return evaluator


@contextmanager
def scoring(evaluator: "Evaluator") -> Iterator[None]:
    """Turns any failure of an evaluator into a message, and keeps what it prints out of the JSON."""
    from aer.evaluation.models.chat import ModelUnusable

    try:
        with redirect_stdout(sys.stderr):
            yield
    except ModelUnusable:
        raise
    except (Exception, SystemExit) as error:
        raise click.ClickException(f"{evaluator.name}@{evaluator.version} failed: {describe(error)}") from error


def share(row: Mapping[str, Any], name: str) -> str:
    value, low, high = (row.get(key) for key in (name, f"{name}_low", f"{name}_high"))
    if value is None:
        return ""
    return f"{value:.1%}" if low is None or high is None else f"{value:.1%} [{low:.1%}, {high:.1%}]"


def _uses(saved: "Saved") -> Any:
    encoder = saved.content.get("encoder")
    named = encoder.get("name") if isinstance(encoder, dict) else None
    return named or saved.content.get("model") or saved.content.get("function")
