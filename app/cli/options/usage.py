"""Refusing every option that would be ignored. Someone who gave it expects it to hold, and may be about to delete."""

from collections.abc import Collection, Iterator
from copy import copy

import click
from click.core import ParameterSource

from aer.cli.options.modes import MODES


def check_usage(ctx: click.Context, arguments: list[str]) -> None:
    """Raises a usage error for an option that is overridden, misplaced or of no use. Call it after parsing."""
    _refuse_repeats(ctx, arguments)
    if (group := ctx.parent) is not None and group.parent is not None:
        _take_format_from(group, ctx)
    name = " ".join(reversed([each.info_name or "" for each in _up_to_root(ctx)]))
    for mode in MODES:
        if name in mode.commands and mode.holds(ctx.params):
            refuse(ctx, mode.unused, mode.when)


def refuse(ctx: click.Context, unused: Collection[str], when: str) -> None:
    """Raises a usage error if any of these was given. Each is a flag, or the heading of some options in the help."""
    for option in _given(ctx):
        if option.opts[0] in unused or getattr(option, "heading", None) in unused:
            raise click.UsageError(f"{option.opts[0]} has no effect {when}. Leave it out.", ctx)


def _refuse_repeats(ctx: click.Context, arguments: list[str]) -> None:
    """Refuses an option that is given twice.

    Click keeps only an option's last value, so the line is read again as if every option could be repeated.
    """
    repeatable = [copy(each) for each in ctx.command.params]
    for each in repeatable:
        each.multiple = isinstance(each, click.Option)
    values, _, _ = click.Command(None, params=repeatable).make_parser(ctx).parse_args(arguments)
    for option in _given(ctx):
        distinct = set(values[option.name or ""])
        flags = " or ".join([option.opts[0], *option.secondary_opts])
        if not option.multiple and len(distinct) > 1:
            raise click.UsageError(f"Give {flags} once: only the last would count.", ctx)
        if option.metavar == "NAME=VALUE" and len({pair.partition("=")[0] for pair in distinct}) < len(distinct):
            raise click.UsageError(f"Give {flags} once for each NAME: only the last would count.", ctx)


def _take_format_from(group: click.Context, ctx: click.Context) -> None:
    """Passes a group's --format to its subcommand, and refuses the group's other options, which would mean nothing."""
    own = {each.opts[0]: each for each in ctx.command.params}
    for option in _given(group):
        flag = option.opts[0]
        if flag not in own:
            raise click.UsageError(f"{flag} has no effect on `{ctx.info_name}`. Leave it out.", ctx)
        if flag != "--format":
            raise click.UsageError(f"Put the options after `{ctx.info_name}`.", ctx)
        if own[flag] in _given(ctx) and ctx.params["form"] != group.params["form"]:
            raise click.UsageError("Give --format once: only the last would count.", ctx)
        ctx.params["form"] = group.params["form"]


def _given(ctx: click.Context) -> list[click.Option]:
    options = (each for each in ctx.command.params if isinstance(each, click.Option))
    return [each for each in options if ctx.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE]


def _up_to_root(ctx: click.Context) -> Iterator[click.Context]:
    while ctx.parent is not None:
        yield ctx
        ctx = ctx.parent
