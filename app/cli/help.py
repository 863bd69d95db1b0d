"""How help is laid out: a command's own options first, and then the shared ones, each kind under its heading."""

from collections.abc import Callable
from typing import Any

import click

FILTERS = "Filters"


class Shared(click.Option):
    def __init__(self, *declarations: Any, heading: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.heading = heading


def shared_option(heading: str, *declarations: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*declarations, cls=Shared, heading=heading, **settings)


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if record := option.get_help_record(ctx):
                sections.setdefault(option.heading if isinstance(option, Shared) else "Options", []).append(record)
        for heading in sorted(sections, key=FILTERS.__eq__):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


class SectionedGroup(Sectioned, click.Group):
    """Lists its commands in the order that they were added, each with its whole first sentence."""

    command_class = Sectioned

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in self.commands.items()])
        super().format_options(ctx, formatter)
