"""The group `aer evaluator`."""

import click

from aer.cli.evaluator.judge import add, judge
from aer.cli.evaluator.pairs import import_pairs, list_pairs
from aer.cli.evaluator.saved import ls, score
from aer.cli.evaluator.train import test, train
from aer.cli.evaluator.watch import watch
from aer.cli.options.help import SectionedGroup


@click.group(cls=SectionedGroup)
def evaluator() -> None:
    """Learn what people prefer from ranked pairs, and score outputs by it."""


evaluator.add_command(import_pairs)
evaluator.add_command(list_pairs)
evaluator.add_command(train)
evaluator.add_command(ls)
evaluator.add_command(test)
evaluator.add_command(score)
evaluator.add_command(add)
evaluator.add_command(judge)
evaluator.add_command(watch)
