"""The options of the commands that ask models."""

import math
import sys
from contextlib import closing
from functools import wraps
from typing import Any

import click

from aer.cli.options import Command, settings
from aer.cli.output import notice


def _prices(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    prices = {}
    for text in given:
        model, _equals, amounts = text.rpartition("=")
        try:
            read, written = (float(amount.strip(" $")) for amount in amounts.replace("/", ",").split(","))
        except ValueError:
            read = written = math.nan
        if not (0 <= read < math.inf and 0 <= written < math.inf):
            raise click.BadParameter(f"{text!r} is not MODEL=IN,OUT in dollars a million tokens, such as m1=2.5,10")
        prices[model or "*"] = (read, written)
    return prices


def _is_number(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("it must be a number")
    return value


_POSITIVE = click.FloatRange(0, 10**6, min_open=True)
_OPTIONS = (
    click.option(
        "--timeout", type=_POSITIVE, callback=_is_number, default=120.0, metavar="SECONDS", help="For each reply. [120]"
    ),
    click.option(
        "--retries", type=click.IntRange(0, 100), default=5, metavar="N", help="After a timeout or a busy server. [5]"
    ),
    click.option("--rate", type=_POSITIVE, callback=_is_number, metavar="N", help="Most requests a minute."),
    click.option(
        "--price",
        "prices",
        multiple=True,
        callback=_prices,
        metavar="[MODEL=]IN,OUT",
        help="Dollars a million input and output tokens. Can be repeated.",
    ),
)


def model_options(command: Command) -> Command:
    """Hands the command a `client`. A failure is status 2, not 1, if a model had no key or address."""

    @wraps(command)
    def with_client(timeout: float, retries: int, rate: float | None, prices: Any, **arguments: Any) -> None:
        from aer.evaluation.models.chat import ModelUnusable
        from aer.evaluation.models.client import Client

        with closing(Client(timeout, retries, prices, rate)) as client:
            try:
                command(client=client, **arguments)
            except ModelUnusable as error:
                notice(f"Error: {error}")
                sys.exit(2 if client.unconfigured else 1)
            except SystemExit as ending:
                sys.exit(2 if ending.code and client.unconfigured else ending.code)

    for option in reversed(_OPTIONS):
        option(with_client)
    return with_client


def record_here() -> None:
    """Points the SDK at the command's own home and Kafka, so that its runs and scores go where it reads."""
    from aer.recording import configure

    settings()  # a bad setting is an error here, where the SDK would only warn
    configure(**{name: value for name, value in click.get_current_context().obj.items() if value is not None})
