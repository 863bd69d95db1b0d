"""The group `aer evaluator`."""

import click


@click.group()
def evaluator() -> None:
    """Learn what people prefer from ranked pairs, and score outputs by it."""
