"""The options that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, get_args

import click

from aer.analytics.runs import RunFilter
from aer.cli.output import TABLE_LIMIT
from aer.schemas.fields import MAX_NAME_CHARS, now, parse_duration, to_micros
from aer.schemas.projections import Status
from aer.settings import Settings, load_settings, recall_monitoring, remember_monitoring

if TYPE_CHECKING:
    from aer.connection import Connection

Command = Callable[..., None]

format_option = click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv"]), default="table", help="How to print the result."
)
limit_option = click.option(
    "--limit", "-n", type=click.IntRange(0, 2**53), help=f"Most rows; 0 for all. [a table: {TABLE_LIMIT}]"
)


def settings() -> Settings:
    chosen = load_settings(click.get_current_context().obj)
    remember_monitoring(chosen)
    return recall_monitoring(chosen)


@contextmanager
def connect(*, lengthy: bool = False) -> Iterator["Connection"]:
    """Print after the block, since a pager would keep the store from others. A `lengthy` one shares it meanwhile."""
    from aer.connection import Connection

    with Connection(settings()) as store, ExitStack() as sharing:
        if lengthy and not store.settings.clickhouse and (opened := store.try_to_open()):
            from aer.services import shared

            sharing.enter_context(shared(store, opened, click.get_current_context().info_name or ""))
        yield store


class Instant(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if isinstance(seconds := parse_duration(value), float):
            return max(0, now() - round(seconds * 1e6))
        try:
            return to_micros(datetime.fromisoformat(value.strip()))
        except ValueError:
            self.fail(f"{value!r} is neither an age, such as 90m or 7d, nor an ISO time, such as 2026-03-01T14:00")


class Duration(click.ParamType):
    name = "age"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not isinstance(seconds := parse_duration(value), float):
            self.fail(f"{value!r} is not an age, such as 90m, 12h or 30d")
        return seconds


class Named(click.ParamType):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not 0 < len(value) <= MAX_NAME_CHARS:
            self.fail(f"it must have from 1 to {MAX_NAME_CHARS:,} characters")
        return str(value)


def _labels(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} is not NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


_FILTERS = (
    click.option("--agent", help="Only this agent."),
    click.option("--agent-version", "--version", "agent_version", help="Only this version of it."),
    click.option("--model", help="Only this model."),
    click.option("--prompt-version", "--prompt", "prompt_version", help="Only this prompt version."),
    click.option("--task", help="Only this task."),
    click.option("--status", type=click.Choice(get_args(Status)), help="Only runs in this state."),
    click.option("--investigation", "investigation_id", metavar="ID", help="Only this investigation."),
    click.option("--label", "labels", metavar="NAME=VALUE", multiple=True, callback=_labels, help="Only this label."),
    click.option("--outcome", type=click.Choice(["right", "wrong", "any", "none"]), help="Only runs assessed so."),
    click.option("--origin", type=click.Choice(["live", "import", "otlp", "replay"]), help="Only runs recorded so."),
    click.option("--pinned", metavar="SET", help="Only runs pinned in this set."),
    click.option("--since", type=Instant(), help="Started since: an age (2h, 7d) or an ISO time, UTC unless it says."),
    click.option("--until", type=Instant(), help="Started before."),
)


def filter_options(command: Command) -> Command:
    """Adds the run filters, and hands them to the command as `chosen`."""

    @wraps(command)
    def filtered(**arguments: Any) -> None:
        conditions = {name: arguments.pop(name) for name in RunFilter.__dataclass_fields__ if name in arguments}
        command(chosen=RunFilter(**conditions), **arguments)

    for option in reversed(_FILTERS):
        option(filtered)
    return filtered
