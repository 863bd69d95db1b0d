"""How help is laid out: a command's own options first, and then the shared ones, each kind under its heading."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import click

from aer.cli.options.modes import FILTERS
from aer.cli.options.usage import check_usage


class Shared(click.Option):
    def __init__(self, *declarations: Any, heading: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.heading = heading


def shared_option(heading: str, *declarations: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*declarations, cls=Shared, heading=heading, **settings)


class CheckedCommand(click.Command):
    """A command that refuses any option that it would ignore."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, list(args))
        if not ctx.resilient_parsing:  # as when a shell completes a line
            check_usage(ctx, args)
        return rest


class Sectioned(CheckedCommand):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if record := option.get_help_record(ctx):
                sections.setdefault(option.heading if isinstance(option, Shared) else "Options", []).append(record)
        for heading in sorted(sections, key=FILTERS.__eq__):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


class Suggesting(CheckedCommand, click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing and (near := get_close_matches(args[0], names, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)


class SectionedGroup(Sectioned, Suggesting):
    """A group that lists its commands in the order that they were added, each with its whole first sentence."""

    command_class = Sectioned

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in self.commands.items()])
        super().format_options(ctx, formatter)
