"""The group `aer evaluator`."""

import click

from aer.cli.evaluator_pairs import import_pairs, list_pairs


@click.group()
def evaluator() -> None:
    """Learn what people prefer from ranked pairs, and score outputs by it."""


evaluator.add_command(import_pairs)
evaluator.add_command(list_pairs)
